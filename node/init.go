package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// Founding describes a new cluster. Only DataDir is needed.
type Founding struct {
	DataDir   string
	Name      string        // the founder's; by default the host name
	KeyFile   string        // by default the key in DataDir, or else a new one
	Lease     time.Duration // 5 s by default
	Algorithm string        // "ra", the default, or "central"
}

// Founded describes the cluster that [Init] made.
type Founded struct {
	Cluster   string
	Name      string
	KeyFile   string // what the other members need a copy of
	Lease     time.Duration
	Algorithm string
}

// Init founds a cluster of one member, offline. Incarnation it once, on one host: two
// clusters know nothing of each other's locks. That is why [Start] never founds one.
func Init(f Founding) (Founded, error) {
	name, err := memberName(f.Name)
	view := &membership.View{
		Cluster: newID(), Epoch: 1,
		Lease: cmp.Or(f.Lease, core.DefaultLease), Algorithm: cmp.Or(f.Algorithm, core.DefaultAlgorithm),
		Members: []membership.Member{{ID: newID(), Name: name}},
	}
	if err := cmp.Or(err, view.Check(), core.CheckAlgorithm(view.Algorithm)); err != nil {
		return Founded{}, err
	}
	dir, err := store.Open(f.DataDir)
	if err != nil {
		return Founded{}, err
	}
	defer dir.Close()
	if state, err := dir.Load(); err != nil {
		return Founded{}, err
	} else if state.View != nil {
		return Founded{}, fmt.Errorf("%s already has a cluster; start it with `ralock agent`, or choose another --data-dir", f.DataDir)
	}

	keys, err := readKeys(cmp.Or(f.KeyFile, dir.KeyPath()))
	if f.KeyFile == "" && errors.Is(err, fs.ErrNotExist) {
		keys, err = wire.ParseKeyring(NewKey())
	}
	if err == nil {
		err = dir.SaveKey(keys.File())
	}
	if err == nil {
		err = dir.Save(membership.State{ID: view.Members[0].ID, Name: name, View: view})
	}
	if err != nil {
		return Founded{}, err
	}
	return Founded{view.Cluster.String(), name, dir.KeyPath(), view.Lease, view.Algorithm}, nil
}

// NewKey returns a random cluster key, as one line of a key file.
func NewKey() string { return wire.NewKey() }
