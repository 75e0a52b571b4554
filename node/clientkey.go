package node

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/remote"
)

// ClientKey describes a key for a client on a host that is not a member, for
// [NewClientKey]. Only Name is needed.
type ClientKey struct {
	// Name is shown in listings: 1 to 64 ASCII letters, digits and marks from "._-@".
	// Keys of one name may renew, release and break each other's locks.
	Name string
	// Prefix confines the key to the lock names that start with it.
	Prefix string
	// Valid is how long the key works, rounded up to a second. The default is for ever.
	Valid time.Duration
}

// NewClientKey returns the contents of a key file for [client.DialServers], signed by
// the first key in the cluster's key file. It can take locks and look, but neither join nor
// administer. Members keep no list, so it works until it expires or that key is replaced.
func NewClientKey(clusterKeyFile string, key ClientKey) ([]byte, error) {
	if key.Valid < 0 {
		return nil, fmt.Errorf("a key cannot be valid for %v", key.Valid)
	}
	keys, err := readKeys(clusterKeyFile)
	if err != nil {
		return nil, err
	}
	rights := remote.Rights{Name: key.Name, Prefix: key.Prefix}
	if key.Valid > 0 {
		rights.Expires = time.Now().Add(key.Valid).Add(time.Second - 1).Truncate(time.Second)
	}
	return remote.Issue(keys.Ring, rights)
}
