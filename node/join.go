package node

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// keepInTouch finds the cluster when the node is out of it, and passes on gossip.
func (n *Node) keepInTouch(sponsors *sponsors) {
	const slowest = 2 * time.Second
	timer := time.NewTimer(0)
	defer timer.Stop()
	for pause := 25 * time.Millisecond; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-n.gossip.Changed:
			for _, rumour := range n.gossip.News() {
				if rumour.Addr == "" {
					n.suspect(rumour.ID)
				} else {
					n.mesh.Learn(rumour.ID, rumour.Addr)
				}
			}
		case <-timer.C:
			if err := sponsors.contact(); err != nil {
				n.step(func(core.Now) { n.failLocked(err) })
			}
			for id, link := range n.mesh.Links() { // any one of them, as a map has it
				if !link.Relayed {
					n.gossip.Join(id, link.Addr)
					break
				}
			}
			pause = min(2*pause, slowest)
			timer.Reset(pause)
		}
	}
}

// A node that joined with such an address would get a vote, and then be out of
// reach of every other newcomer.
var errLoopback = errors.New("other hosts cannot dial this node's loopback address; give this host's address with --bind")

// sponsors contacts the addresses of --join.
type sponsors struct {
	node       *Node
	complained clock.Time
	contacted  bool // at least once
}

// contact tries every sponsor at once, if the node needs one. It returns only
// an error that trying again will not cure.
func (s *sponsors) contact() error {
	n := s.node
	n.mu.Lock()
	view, quorate := n.view, n.quorateLocked()
	n.mu.Unlock()
	alone := view != nil && len(view.Members) == 1
	if quorate && !alone {
		return nil
	}

	results := make([]error, len(n.config.Join))
	var attempts sync.WaitGroup
	for i, sponsor := range n.config.Join {
		attempts.Go(func() { results[i] = s.introduce(sponsor) })
	}
	attempts.Wait()

	// A node whose members are all gone has only its sponsors to bring it up to date.
	for id := range n.mesh.Links() {
		n.update(func(m *membership.Machine, now clock.Time) { m.Connected(id, now) })
	}

	linked := slices.Contains(results, nil)
	n.mu.Lock()
	n.joinErr = errors.Join(results...)
	n.mu.Unlock()
	complain := n.ctx.Err() == nil && (s.complained == 0 || boottime.Now().Sub(s.complained) > 30*time.Second)
	starting := !s.contacted
	s.contacted = true
	for i, err := range results {
		sponsor := n.config.Join[i]
		switch {
		case err == nil || errors.Is(err, wire.ErrSelf):
		case alone && starting && errors.Is(err, wire.ErrWrongKey):
			// Later on it is only a warning: a newcomer's mistake must not stop a founder that has holders.
			return fmt.Errorf("this node founded a cluster, and the agent at %s has a different key. Give it this one's cluster.key "+
				"or, if `ralock init` was run twice, wipe the data directory of one and let it join the other", sponsor)
		case alone && errors.Is(err, wire.ErrOtherCluster):
			return fmt.Errorf("this node founded a cluster, and %s belongs to another: `ralock init` was run twice. "+
				"Wipe the data directory of one of them and let it join the other", sponsor)
		case view == nil && !linked && errors.Is(err, wire.ErrWrongKey):
			return fmt.Errorf("cannot join through %s: wrong key, %w; give a copy of that cluster's cluster.key with --key-file", sponsor, err)
		case view == nil && !linked && (errors.Is(err, wire.ErrVersion) || errors.Is(err, errLoopback)):
			return fmt.Errorf("cannot join through %s: %w", sponsor, err)
		case complain && (!linked && !alone || errors.Is(err, wire.ErrWrongKey)):
			s.complained = boottime.Now()
			n.log.Warn().Str("sponsor", sponsor).Err(err).
				Msg("cannot reach a sponsor; check --join, that its agent is running, and that its port is open. Still trying")
		}
	}
	return nil
}

// introduce links to any of a sponsor's addresses. A name may stand for the
// whole cluster, and is looked up each time.
func (s *sponsors) introduce(sponsor string) error {
	addresses, err := resolve(s.node.ctx, sponsor, defaultPort)
	for _, address := range addresses {
		if s.node.port.Advertised.Addr().IsLoopback() && !address.Addr().IsLoopback() {
			err = errLoopback
			continue
		}
		failure := s.node.mesh.Introduce(address.String())
		if failure == nil {
			return nil
		} else if len(addresses) == 1 || !errors.Is(failure, wire.ErrSelf) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
