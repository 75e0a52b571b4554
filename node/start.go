package node

import (
	"math/rand/v2"
	"sync"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
	"github.com/ralock/ralock/membership/gossip"
	"github.com/ralock/ralock/wire"
)

// Start opens the data directory, listens, and returns. The node joins its
// cluster in the background; locks wait for that, as does [Node.WaitReady].
func Start(config Config) (_ *Node, err error) {
	n := newNode(config)
	n.started, n.saves, n.done = boottime.Now(), make(chan struct{}, 1), make(chan struct{})
	n.stopWork = sync.OnceFunc(n.teardown)
	n.dir, err = store.Open(config.DataDir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.stop(err)
		}
	}()
	state, keys, err := config.load(n.dir)
	if err != nil {
		return nil, err
	}
	if err := state.Lineage.Check(); err != nil {
		return nil, n.advise(err)
	}
	n.name = state.Name
	state.Starts++
	if err := n.listen(state, keys); err != nil {
		return nil, err
	}
	n.log.Info().Str("name", n.name).Str("address", n.Addr()).Str("socket", config.Socket).Str("data_dir", config.DataDir).Msg("listening")

	if state.View != nil {
		n.noteUnusedTerms(state.View)
	}

	// A founder could grant by itself as soon as it can store a vote, so it
	// first looks for a cluster that was founded by mistake beside its own.
	sponsors := &sponsors{node: n}
	if state.View != nil && len(state.View.Members) == 1 {
		if err := sponsors.contact(); err != nil {
			return nil, err
		}
	}
	if err := n.serveClients(); err != nil {
		return nil, err
	}
	n.saving.Go(func() { n.saveChanges(n.found(state, keys), keys) })
	n.saving.Go(n.saveLedger)
	n.startHistory()
	n.tasks.Go(func() { n.keepInTouch(sponsors) })
	return n, nil
}

// listen opens the node's socket and port, and stores the state that counts this start.
func (n *Node) listen(state membership.State, keys wire.Keyring) error {
	records, err := n.dir.LoadLedger(state.ID)
	if err != nil {
		return err
	}
	n.ledgerFile, n.ledgerSaves = n.dir.LedgerWriter(state.ID), make(chan struct{}, 1)
	if err := n.openPort(state); err != nil {
		return err
	}
	if err := n.openSocket(); err != nil {
		return err
	}
	if err := n.dir.Save(state); err != nil {
		return err
	}

	n.founder = founding.New(state, n.Addr(), n.config.terms())
	members := membership.New(state, n.Addr(), rand.Uint32(), boottime.Now())
	self := wire.Identity{ID: state.ID, Process: members.Incarnation(), Addr: n.Addr()}
	n.site, n.incarnation = core.New(members, ledger.New(state.ID, records, boottime.Now()), lock.MaxCounter, now()), members.Incarnation()
	n.mesh, err = wire.NewMesh(self, keys, links{n}, n.log)
	if err != nil {
		return err
	}
	n.mesh.UseZone(n.port.Zone)
	n.gossip, err = gossip.Start(n.port, self.ID, self.Process, keys.GossipKeys())
	if err != nil {
		return err
	}
	n.apply(func(core.Now) {})
	if err := n.startLoops(); err != nil {
		return err
	}
	if err := n.openDoor(keys); err != nil {
		return err
	}
	n.port.Serve(n.mesh.Accept, n.door.Knock)
	return nil
}

// Addr returns the address that peers dial.
func (n *Node) Addr() string { return n.port.Advertised.String() }
