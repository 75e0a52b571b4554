package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/socket"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// Running is what the check of a restart must know of the node that runs. It passes
// from one release to the next as JSON, so fields are only ever added.
type Running struct {
	// ID is the node's id.
	ID uint64 `json:"id,string"`
	// DataDir and Socket are as in [Config].
	DataDir string `json:"data_dir"`
	Socket  string `json:"socket"`
	// Bound is where it listens for peers.
	Bound netip.AddrPort `json:"bound"`
	// Peers are the addresses of those that it has a direct link to.
	Peers []string `json:"peers"`
}

func (n *Node) running() Running {
	r := Running{ID: uint64(n.site.Members.ID()), DataDir: n.config.DataDir, Socket: n.config.Socket, Bound: n.port.Bind}
	for _, link := range n.mesh.Links() {
		if !link.Relayed {
			r.Peers = append(r.Peers, link.Addr)
		}
	}
	return r
}

// CheckSuccessor returns why a node with this configuration, in this program, could not
// take over from one that is running. It tries what [Start] would do, as far as it can
// beside that node, and changes nothing.
func (c Config) CheckSuccessor(ctx context.Context, running Running) error {
	if filepath.Clean(c.DataDir) != filepath.Clean(running.DataDir) {
		return hint.Add(fmt.Errorf("the data directory would change from %s to %s", running.DataDir, c.DataDir), "that takes a stop and a start")
	}
	if err := socket.CheckSuccessor(running.Socket, c.Socket, c.SocketGroup); err != nil {
		return err
	}
	dir := store.Beside(c.DataDir)
	if err := dir.Probe(); err != nil {
		return err
	}
	state, keys, err := c.load(dir)
	if err != nil {
		return err
	}
	if err := checkState(state, running); err != nil {
		return err
	}

	n := &Node{config: c, ctx: ctx}
	if err := n.findAdminGroup(); err != nil {
		return err
	}
	at, err := n.chooseAddresses(state)
	if err != nil {
		return err
	}
	if err := wire.TryListen(at, running.Bound); err != nil {
		return err
	}
	return checkPeers(ctx, running.Peers, at.Zone, keys)
}

func checkState(state membership.State, running Running) error {
	switch v := state.View; {
	case uint64(state.ID) != running.ID:
		return fmt.Errorf("%s no longer has the state of this member", running.DataDir)
	case v == nil:
		return nil
	case v.Version > membership.MaxVersion:
		return membership.ErrTooOld
	}
	return core.CheckAlgorithm(state.View.Algorithm)
}

// checkPeers greets the peers. One that does not answer proves nothing.
func checkPeers(ctx context.Context, peers []string, zone string, keys wire.Keyring) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	refusals := make([]error, len(peers))
	var greetings sync.WaitGroup
	for i, peer := range peers {
		greetings.Go(func() {
			switch err := wire.TryGreeting(ctx, peer, zone, keys); {
			case errors.Is(err, wire.ErrWrongKey):
				refusals[i] = hint.Add(fmt.Errorf("it could not link to the agent at %s: %w", peer, err),
					"each host's first key must be in the key file of every other")
			case errors.Is(err, wire.ErrVersion):
				refusals[i] = hint.Add(fmt.Errorf("it could not link to the agent at %s: %w", peer, err), "the changelog gives the step for this upgrade")
			}
		})
	}
	greetings.Wait()
	if i := slices.IndexFunc(refusals, func(err error) bool { return err != nil }); i >= 0 {
		return refusals[i]
	}
	return nil
}
