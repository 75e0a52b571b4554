// Package store is a node's data directory: its state, its ledger, its copy of the
// cluster key, and the lock that keeps a second agent out.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/membership"
)

const (
	stateFile = "state.json"
	keyFile   = "cluster.key"
	lockFile  = "lock"
)

// Dir is an open data directory.
type Dir struct {
	path string
	lock *flock.Flock

	loaded   bool
	ledgerOf membership.ID // the member whose ledger must be there, or 0
}

// Open makes the directory if need be, and locks it.
func Open(path string) (*Dir, error) {
	if path == "" {
		return nil, errors.New("no data directory was given")
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, lockFile))}
	err := os.MkdirAll(path, 0o700)
	locked := false
	if err == nil {
		locked, err = d.lock.TryLock()
	}
	if err == nil && !locked {
		return nil, hint.Add(fmt.Errorf("the data directory %s is in use by another agent", path), "stop that one, or choose another --data-dir")
	}
	if err == nil {
		err = d.handOver(d.lock.Path())
	}
	if err != nil {
		d.Close()
		return nil, hint.Add(fmt.Errorf("cannot use the data directory %s: %w", path, err), "fix that, or choose another --data-dir")
	}
	return d, nil
}

// Close unlocks the directory.
func (d *Dir) Close() { _ = d.lock.Close() }

// KeyPath returns where the cluster key is kept.
func (d *Dir) KeyPath() string { return filepath.Join(d.path, keyFile) }

// SaveKey stores the cluster key.
func (d *Dir) SaveKey(text []byte) error { return d.write(d.KeyPath(), text) }

// Load returns the stored state, which is zero in a new directory.
func (d *Dir) Load() (membership.State, error) {
	path := filepath.Join(d.path, stateFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		d.loaded = true
		return membership.State{}, nil
	} else if err != nil {
		return membership.State{}, err
	}
	state, format, err := decode(text)
	if errors.Is(err, errNewer) {
		return state, fmt.Errorf("%s: %w", path, err)
	} else if err != nil {
		return state, hint.Add(fmt.Errorf("%s is damaged (%w), and a backup of it could vote twice", path, err),
			"delete it and start the agent with --join")
	}
	d.loaded = true
	if format >= firstWithLedger && state.View != nil { // without a view, nobody has counted on it
		d.ledgerOf = state.ID
	}
	return state, nil
}

// Save replaces the stored state, whole or not at all. Call it after Load. For a
// new member or an older format it first makes an empty ledger, so that a crash in
// between does not look like the loss of one.
func (d *Dir) Save(state membership.State) error {
	if !d.loaded {
		return errors.New("the data directory was not read first")
	}
	if d.ledgerOf != state.ID {
		if err := d.createLedger(state.ID); err != nil {
			return err
		}
		d.ledgerOf = state.ID
	}
	text, err := encode(state)
	if err != nil {
		return err
	}
	return d.write(filepath.Join(d.path, stateFile), text)
}

// Forget deletes the state and the ledger of a node that has left.
func (d *Dir) Forget() error {
	if err := errors.Join(os.Remove(filepath.Join(d.path, stateFile)), d.sync()); err != nil {
		return err
	}
	return os.Remove(d.ledgerPath())
}

func (d *Dir) write(path string, text []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(d.path), renameio.WithStaticPermissions(0o600))
	if err == nil {
		defer file.Cleanup()
		_, err = file.Write(text)
	}
	if err == nil {
		err = d.handOver(file.Name())
	}
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err == nil {
		err = d.sync()
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// sync makes a rename outlast a power cut.
func (d *Dir) sync() error {
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// handOver gives a file that root made to the directory's owner, so that
// `sudo ralock init` leaves state that the service can use.
func (d *Dir) handOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(d.path)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
