package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
)

// An operator's orders, each of which ends in a view.

// votingView returns the view, if this node could get its successor chosen.
func (n *Node) votingView() (*membership.View, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, member := n.site.Members.Self(); !member || !n.quorateLocked() {
		return nil, unavailable(n.problemLocked())
	}
	if n.view.EpochsLeft() == 0 {
		return nil, unavailable(epochWarning(n.view))
	}
	if members := n.site.Members; !members.CanAgree(boottime.Now()) {
		return nil, unavailable(fmt.Sprintf("no majority can vote, with a failing disk on %q", n.view.Names(members.FailingDisks())))
	}
	return n.view, nil
}

// awaitView waits for as long as a failover might get in the way.
func (n *Node) awaitView(lease time.Duration, met func() bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*lease+time.Second)
	defer cancel()
	if err := n.await(ctx, met); ctx.Err() == nil {
		return err
	}
	return unavailable("the members did not agree in time: " + cmp.Or(n.status().Problem, "see their logs"))
}

func (n *Node) order(order membership.Order, lease time.Duration, met func() bool) error {
	n.update(func(m *membership.Machine, now clock.Time) { m.SetOrder(&order, now) })
	defer n.update(func(m *membership.Machine, now clock.Time) { m.SetOrder(nil, now) })
	return n.awaitView(lease, met)
}

func (n *Node) leave(drain time.Duration) error {
	n.ordering.Lock()
	defer n.ordering.Unlock()
	view, err := n.votingView()
	if err != nil {
		return err
	}
	if len(view.Members) == 1 {
		return errors.New("the last member cannot leave; stop its agent and delete its data directory instead")
	}
	if !n.survivesWithout(n.site.Members.ID()) {
		return errors.New("without this node, the active members that can vote would be no majority; " +
			"first mend failing disks, and bring back the members that are down or `ralock force-leave` them")
	}

	ctx, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	if err := n.drain(ctx, membership.Leave); err != nil {
		return err
	}
	if err := n.awaitView(view.Lease, n.site.Members.Departed); err != nil {
		n.apply(n.site.CancelDrain)
		return fmt.Errorf("this node stays a member: %w", err)
	}
	n.mu.Lock()
	n.left = true
	n.mu.Unlock()
	n.log.Info().Msg("left the cluster")
	n.stopWork() // the directory and the port are free by the time the operator hears
	return nil
}

func (n *Node) survivesWithout(id membership.ID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	p, member := n.view.Find(id)
	return !member || n.site.Members.SurvivesWithout(p)
}

func (n *Node) forceLeave(name string) error {
	n.ordering.Lock()
	defer n.ordering.Unlock()
	view, err := n.votingView()
	if err != nil {
		return fmt.Errorf("%w. If the majority is gone for good, see `ralock recover`", err)
	}
	member := view.Named(name)
	if member == nil {
		return fmt.Errorf("there is no member %q; `ralock members` lists them", name)
	} else if member.State != membership.Down {
		return fmt.Errorf("%q is %v; run `ralock leave` there, or stop it and wait until it is down", name, member.State)
	}
	if !n.survivesWithout(member.ID) {
		return fmt.Errorf("without %q, the active members that can vote would be no majority; see `ralock members`", name)
	}
	return n.order(membership.Order{Remove: member.ID}, view.Lease, func() bool {
		_, stays := n.view.Find(member.ID)
		return !stays
	})
}

func (n *Node) reconfigure(lease time.Duration, algorithm string) error {
	n.ordering.Lock()
	defer n.ordering.Unlock()
	view, err := n.votingView()
	if err != nil {
		return err
	}
	lease, algorithm = cmp.Or(lease, view.Lease), cmp.Or(algorithm, view.Algorithm)
	if err := cmp.Or(membership.CheckLease(lease), core.CheckAlgorithm(algorithm)); err != nil {
		return err
	}
	// The change is safe for a holder that slips in after this look, but one
	// that was planned around the old lease should not be surprised.
	listed, err := n.locks("")
	if err != nil {
		return err
	} else if len(listed.Silent) > 0 {
		return unavailable(fmt.Sprintf("no word from %q, which may hold locks", listed.Silent))
	}
	for _, l := range listed.Locks {
		if len(l.Holders) > 0 {
			return fmt.Errorf("the cluster holds locks, such as %q on %s; wait until `ralock locks` shows none", l.Name, l.Holders[0].Host)
		}
	}
	return n.order(membership.Order{Lease: lease, Algorithm: algorithm}, view.Lease, func() bool {
		return n.view.Lease == lease && n.view.Algorithm == algorithm
	})
}

func (n *Node) recover() (err error) {
	n.ordering.Lock()
	defer n.ordering.Unlock()
	// A node that has only just started has not found its fellow survivors.
	time.Sleep(boottime.Until(n.started.Add(2 * time.Second)))
	var lease time.Duration
	err = unavailable("the agent is stopping")
	n.apply(func(now core.Now) {
		if _, member := n.site.Members.Self(); !member {
			err = errors.New("this node is not a member; run this on one that is")
		} else if n.quorateLocked() && !n.site.Ledger.AwaitsSurvivors() {
			err = errors.New("this node reaches a majority, so there is nothing to recover; `ralock force-leave` removes a member that is down")
		} else {
			lease = n.view.LongestLease()
			n.site.Update(now, func(m *membership.Machine, t clock.Time) { err = m.Recover(uint16(rand.Uint32()), t) })
		}
	})
	if err != nil {
		return err
	}
	return n.awaitView(lease, func() bool { return n.problemLocked() == "" })
}
