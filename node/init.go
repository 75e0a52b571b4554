package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// Founding describes a new cluster, for [Init]. Only DataDir is needed.
type Founding struct {
	// DataDir is the first member's data directory, as in [Config].
	DataDir string
	// Name is that member's name. The default is the host name.
	Name string
	// KeyFile is the path of the cluster key. The default is the key in DataDir,
	// or else a new one.
	KeyFile string
	// Lease is about how long a dead host's locks stay taken. The default is 5 s.
	Lease time.Duration
	// Algorithm is "ra", the default, or "central".
	Algorithm string
}

// Founded describes the cluster that [Init] made, with the defaults filled in.
type Founded struct {
	// Cluster is the cluster's id.
	Cluster string
	// Name is the first member's name.
	Name string
	// KeyFile is the path of the key, which the other members need a copy of.
	KeyFile string
	// Lease and Algorithm are as in [Founding].
	Lease     time.Duration
	Algorithm string
}

// Init founds a cluster of one member, offline. Call it once, on one host: two
// clusters know nothing of each other's locks. That is why [Start] founds one
// only under [Config.BootstrapExpect].
func Init(f Founding) (Founded, error) {
	view, err := f.firstView()
	if err != nil {
		return Founded{}, err
	}
	dir, err := store.Open(f.DataDir)
	if err != nil {
		return Founded{}, err
	}
	defer dir.Close()
	state, err := dir.Load()
	if err != nil {
		return Founded{}, err
	}
	if state.View != nil {
		return Founded{}, hint.Add(fmt.Errorf("%s already has a cluster", f.DataDir), "start it with `ralock agent`, or choose another --data-dir")
	}

	if err := f.saveKey(dir); err != nil {
		return Founded{}, err
	}
	founder := view.Members[0]
	if err := dir.Save(membership.State{ID: founder.ID, Name: founder.Name, View: view}); err != nil {
		return Founded{}, err
	}
	return Founded{
		Cluster: view.Cluster.String(), Name: founder.Name, KeyFile: dir.KeyPath(),
		Lease: view.Lease, Algorithm: view.Algorithm,
	}, nil
}

func (f Founding) firstView() (*membership.View, error) {
	name, err := memberName(f.Name)
	if err != nil {
		return nil, err
	}
	view := &membership.View{
		Cluster: newID(), Epoch: 1,
		Lease: cmp.Or(f.Lease, core.DefaultLease), Algorithm: cmp.Or(f.Algorithm, core.DefaultAlgorithm),
		Members: []membership.Member{{ID: newID(), Name: name}},
	}
	return view, cmp.Or(view.Check(), core.CheckAlgorithm(view.Algorithm))
}

func (f Founding) saveKey(dir *store.Dir) error {
	keys, err := readKeys(cmp.Or(f.KeyFile, dir.KeyPath()))
	if f.KeyFile == "" && errors.Is(err, fs.ErrNotExist) {
		keys, err = wire.ParseKeyring(NewKey())
	}
	if err != nil {
		return err
	}
	return dir.SaveKey(keys.File())
}

// NewKey returns a random cluster key, as one line of a key file.
func NewKey() string { return wire.NewKey() }
