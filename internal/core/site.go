// Package core is all of a node's logic as one pure state machine: it runs a
// lock algorithm among the active members of each view, and lets clients hold
// locks only under the node's lease. The agent and the simulator both drive it.
package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/central"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/ra"
)

// DefaultAlgorithm is the algorithm of a new cluster.
const DefaultAlgorithm = "ra"

var algorithms = map[string]lock.New{DefaultAlgorithm: ra.New, "central": central.New}

// CheckAlgorithm returns an error for an algorithm that this build lacks.
func CheckAlgorithm(name string) error {
	if algorithms[name] == nil {
		return fmt.Errorf("there is no algorithm %q; choose from %q", name, slices.Sorted(maps.Keys(algorithms)))
	}
	return nil
}

// Now is a reading of both of a node's clocks.
type Now struct {
	Lease clock.Time
	// Micros is the wall clock. It lines up waiters across hosts; nothing
	// breaks if it is wrong.
	Micros uint64
}

// Message is a lock message with the epoch that it counts in.
type Message struct {
	Peer  membership.ID // the addressee, or the sender
	Epoch uint64
	lock.Message
}

// Site is one node. After each call, the caller takes and empties Sends,
// Events and Members.Sends.
type Site struct {
	// Members may be read freely. Change it only within Update.
	Members *membership.Machine
	Sends   []Message
	Events  []Event

	now        Now
	maxCounter uint32
	view       *membership.View
	run        membership.Incarnation
	promised   clock.Time // no client has been given a lease past this
	open       bool       // clients may enter
	wish       membership.Wish

	algorithm lock.Algorithm
	out       lock.Output
	early     []Message // from a view that has not reached this node yet

	claims    list.List[Claim] // in order of arrival
	tries     list.List[Claim] // those that wait and have a deadline
	deadlines deadlines
	size      int
	working   int // claims that a client may be working under
	kept      int
	lastSlot  int
}

// New returns a site. Only tests set maxCounter below lock.MaxCounter.
func New(members *membership.Machine, maxCounter uint32, now Now) *Site {
	s := &Site{Members: members, maxCounter: maxCounter, run: members.Incarnation()}
	s.restartAlgorithm()
	s.Tick(now)
	return s
}

// Wake returns when Tick is next due.
func (s *Site) Wake() clock.Time { return min(s.Members.Wake(), s.deadlines.first()) }

// Tick lets time pass.
func (s *Site) Tick(now Now) { s.Update(now, (*membership.Machine).Tick) }

// Update applies a change to the membership machine, and follows its effects.
func (s *Site) Update(now Now, change func(*membership.Machine, clock.Time)) {
	s.now = now
	change(s.Members, now.Lease)
	s.follow()
}

// Connected says that the link to a node was made, or made again.
func (s *Site) Connected(id membership.ID, now Now) {
	s.Update(now, func(m *membership.Machine, t clock.Time) { m.Connected(id, t) })
	if p, ok := s.peer(id); ok {
		s.algorithm.Reconnected(p)
		s.finish()
	}
}

// Receive handles a lock message.
func (s *Site) Receive(m *Message, now Now) {
	s.begin(now)
	s.receive(m)
	s.finish()
}

func (s *Site) receive(m *Message) {
	switch {
	case s.view == nil || m.Epoch > s.view.Epoch:
		if len(s.early) > 0 && s.early[0].Epoch < m.Epoch {
			s.early = nil // that view is over already
		}
		s.early = append(s.early, *m)
	case m.Epoch == s.view.Epoch:
		if p, ok := s.peer(m.Peer); ok {
			s.algorithm.Receive(p, m.Message)
		}
	}
}

// peer returns the position of a node that this one runs the algorithm with.
func (s *Site) peer(id membership.ID) (lock.Peer, bool) {
	if !s.Members.Participates() {
		return 0, false
	}
	p, ok := s.view.Find(id)
	return p, ok && s.view.Active().Has(p) && id != s.Members.ID()
}

// begin starts each event that can lead to a grant with a look at the lease. A
// timer would not do: it can fire late, as it does after a suspend.
func (s *Site) begin(now Now) {
	if s.now = now; s.open && !s.mayGrant() {
		s.Tick(now)
	}
}

// finish ends each event.
func (s *Site) finish() {
	s.drain()
	if s.algorithm.Counter() >= s.maxCounter-s.maxCounter/4 && s.Members.Participates() {
		s.Members.NeedView(s.now.Lease)
	}
	if s.wish != s.Members.Wish() && (s.working == 0 || s.wish == membership.Serve) {
		s.Members.SetWish(s.wish, s.now.Lease)
	}
	s.promised = max(s.promised, s.Members.LeaseEnd())
	if s.view != s.Members.View() || s.run != s.Members.Incarnation() {
		s.follow()
	}
}

// follow brings locks in line with the view, the run and the lease.
func (s *Site) follow() {
	ended := s.run != s.Members.Incarnation()
	if s.open && (ended || !s.mayGrant()) {
		s.allow(false)
	}
	if ended {
		s.run = s.Members.Incarnation()
		for _, c := range slices.Collect(s.claims.All()) {
			s.revoke(c, "this node's lease ended")
			s.restartSemaphore(c)
		}
	}
	if s.view != s.Members.View() {
		s.restartAlgorithm()
	}
	if !s.open && s.mayGrant() {
		s.allow(true)
	}
	s.sweep()
	s.finish()
}

func (s *Site) allow(open bool) {
	s.open = open
	s.algorithm.Allow(open)
	s.drain()
}

// mayGrant reports whether a new holder would have time to renew its lease.
func (s *Site) mayGrant() bool {
	end := s.Members.LeaseEnd()
	if end == 0 {
		return false
	}
	t := s.Members.View().Timing()
	return end.Sub(s.now.Lease) > t.Margin()+t.Grace()+t.Beat()
}

// restartAlgorithm starts over in the current view. Holders keep holding, and
// waiters keep their numbers.
func (s *Site) restartAlgorithm() {
	s.view, s.open = s.Members.View(), false
	// Outside the view, the node keeps its waiters in line and lets none enter.
	group, start := lock.Group{Peers: lock.FirstPeers(1), MaxCounter: s.maxCounter}, ra.New
	if s.Members.Participates() {
		group.Self, _ = s.Members.Self()
		group.Peers, start = s.view.Active(), algorithms[s.view.Algorithm]
	}
	carried := make([]*lock.Waiter, 0, s.size)
	for c := range s.claims.All() {
		carried = append(carried, c.parts...)
	}
	slices.SortFunc(carried, func(a, b *lock.Waiter) int { return cmp.Compare(a.Seq, b.Seq) })
	s.algorithm = start(group, carried, &s.out)
	s.drain()

	early := s.early
	s.early = nil
	for i := range early {
		s.receive(&early[i])
		s.drain()
	}
}

// drain empties the algorithm's output, which may cause more of it.
func (s *Site) drain() {
	out := &s.out
	for granted, denied := 0, 0; granted < len(out.Granted) || denied < len(out.Denied); {
		if granted < len(out.Granted) {
			s.onGranted(out.Granted[granted])
			granted++
		} else {
			s.onDenied(out.Denied[denied])
			denied++
		}
	}
	for _, e := range out.Sends {
		s.Sends = append(s.Sends, Message{Peer: s.view.Members[e.To].ID, Epoch: s.view.Epoch, Message: e.Message})
	}
	clear(out.Granted)
	clear(out.Denied)
	out.Sends, out.Granted, out.Denied = out.Sends[:0], out.Granted[:0], out.Denied[:0]
}
