package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// load returns the node's state, new if the directory has none, and its key.
func (c *Config) load(dir *store.Dir) (membership.State, wire.Keyring, error) {
	state, err := c.loadState(dir)
	if err != nil {
		return state, wire.Keyring{}, err
	}
	keys, err := readKeys(cmp.Or(c.KeyFile, dir.KeyPath()))
	if !errors.Is(err, fs.ErrNotExist) {
		return state, keys, err
	}
	if c.KeyFile == "" {
		err = hint.Add(fmt.Errorf("there is no cluster key at %s", dir.KeyPath()),
			"copy cluster.key from a member's data directory and give it with --key-file")
	} else if _, noCopy := readKeys(dir.KeyPath()); noCopy == nil {
		err = hint.Add(err, "put the file back, or start the agent without --key-file to use the copy at %s", dir.KeyPath())
	}
	return state, keys, err
}

func (c *Config) loadState(dir *store.Dir) (membership.State, error) {
	state, err := dir.Load()
	if err != nil {
		return state, err
	}
	if err := c.checkFounding(); err != nil && state.View == nil {
		return state, err
	}
	if state.View == nil && len(c.Join) == 0 {
		return state, hint.Add(fmt.Errorf("there is no cluster in %s, and no member to join through", c.DataDir),
			"join one with --join and --key-file or, on the first host only, run `ralock init`")
	}
	state.ID = cmp.Or(state.ID, newID())
	if state.View != nil && c.Name != "" && c.Name != state.Name {
		if _, member := state.View.Find(state.ID); member {
			return state, hint.Add(fmt.Errorf("this node is the member %q, and cannot become %q", state.Name, c.Name),
				"leave --name out, or run `ralock leave` and join again")
		}
	}
	state.Name, err = memberName(cmp.Or(c.Name, state.Name))
	return state, err
}

func newID() membership.ID { return membership.ID(1 + rand.Uint64N(math.MaxUint64)) }

// memberName checks a name. For "" it returns the host name.
func memberName(name string) (string, error) {
	if name == "" {
		host, err := os.Hostname()
		if err != nil {
			return "", hint.Add(fmt.Errorf("cannot tell the host name: %w", err), "give a --name")
		}
		name = host
	}
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }
	if len(name) > membership.MaxText || !utf8.ValidString(name) || strings.ContainsFunc(name, unfit) {
		return "", fmt.Errorf("%q cannot be a member's name, which is up to %d bytes of UTF-8 without spaces or control characters", name, membership.MaxText)
	}
	return name, nil
}

func readKeys(path string) (keys wire.Keyring, err error) {
	const maxSize = 64 << 10
	if _, err := wire.ParseKeyring(path); err == nil {
		return keys, hint.Add(errors.New("the key itself was given as the key file"), "--key-file takes the path of a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return keys, fmt.Errorf("cannot read the cluster key: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize))
	if err == nil {
		keys, err = wire.ParseKeyring(string(text))
	}
	if err != nil {
		return keys, hint.Add(fmt.Errorf("cannot use the key file %s: %w", path, err),
			"copy cluster.key from a member, or make a new key with `ralock keygen`")
	}
	return keys, nil
}
