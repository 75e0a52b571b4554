package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/central"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/ra"
)

// DefaultAlgorithm is the algorithm of a new cluster.
const DefaultAlgorithm = "ra"

var algorithms = map[string]lock.New{DefaultAlgorithm: ra.New, membership.Central: central.New}

// CheckAlgorithm returns an error for an algorithm that this build lacks.
func CheckAlgorithm(name string) error {
	if algorithms[name] == nil {
		return fmt.Errorf("there is no algorithm %q; choose from %q", name, slices.Sorted(maps.Keys(algorithms)))
	}
	return nil
}

// Connected says that the link to a node was made, or made again.
func (s *Site) Connected(id membership.ID, now Now) {
	s.Update(now, func(m *membership.Machine, t clock.Time) { m.Connected(id, t) })
	if p, ok := s.position(id); ok { // first, so that no answer lets in a claim that is void
		s.repeatVoids(p)
	}
	if p, ok := s.peer(id); ok {
		s.algorithm.Reconnected(p)
		s.collect()
		s.repeatSlotQueries()
	}
	s.Ledger.Connected(id, now.Lease)
	// The rest of an account may have been lost, and another's must not complete it.
	s.early = slices.DeleteFunc(s.early, func(m Message) bool { return m.Peer == id && m.Kind == lock.Account })
	if p, ok := s.position(id); ok {
		delete(s.accounts.arriving, p)
		if s.view.Active().Has(p) {
			s.accounts.owedTo.Add(p)
			s.scheduleAccounts()
		}
	}
	s.finish()
}

// ReceiveMember handles a message about views or leases.
func (s *Site) ReceiveMember(from membership.ID, m *membership.Message, now Now) {
	s.Update(now, func(machine *membership.Machine, t clock.Time) { machine.Receive(from, m, t) })
}

// Receive handles a lock message.
func (s *Site) Receive(m *Message, now Now) {
	s.begin(now)
	s.receive(m)
	s.finish()
}

func (s *Site) receive(m *Message) {
	switch {
	case m.Kind == lock.Void:
		s.onVoid(&m.Message)
	case s.view == nil || m.Epoch > s.view.Epoch:
		if len(s.early) > 0 && s.early[0].Epoch < m.Epoch {
			s.early = nil // that view is over already
		}
		s.early = append(s.early, *m)
	case m.Kind == lock.Moved: // a later view is as good as the sender's
		s.onMoved(&m.Message)
	case m.Epoch < s.view.Epoch:
	case m.Kind.IsAccount():
		if p, ok := s.position(m.Peer); ok {
			s.receiveAccount(p, &m.Message)
		}
	default:
		if p, ok := s.peer(m.Peer); ok {
			s.dispatch(p, &m.Message)
		}
	}
}

func (s *Site) dispatch(from lock.Peer, m *lock.Message) {
	switch m.Kind {
	case lock.SlotQuery:
		s.onSlotQuery(from, m)
	case lock.SlotsTaken, lock.SlotFreed:
		s.onSlotNews(from, m)
	default:
		s.algorithm.Receive(from, *m)
	}
}

// send passes one of the site's own messages to a node, which may be this one.
func (s *Site) send(to lock.Peer, m lock.Message) {
	if to == s.group.Self {
		s.dispatch(to, &m)
	} else {
		s.decided.Send(to, m)
	}
}

// peer returns the position of a node that this one runs the algorithm with.
func (s *Site) peer(id membership.ID) (lock.Peer, bool) {
	p, ok := s.position(id)
	return p, ok && s.Members.Participates() && s.group.Peers.Has(p)
}

// position returns that of another member.
func (s *Site) position(id membership.ID) (lock.Peer, bool) {
	if s.view == nil || id == s.Members.ID() {
		return 0, false
	}
	return s.view.Find(id)
}

// restartAlgorithm starts over in the current view. Holders keep holding, and
// waiters keep their numbers.
func (s *Site) restartAlgorithm() {
	before := s.view
	s.lists = s.carryLists(s.Members.View())
	s.unbarForView()
	s.restartAdoptions()
	s.Ledger.SetView(s.Members.View(), s.Members.Participates(), s.now.Lease)
	s.view, s.open, s.suspended, s.asked = s.Members.View(), false, lock.Set{}, lock.Set{}
	// Unless it is active, the node keeps its waiters in line and lets none enter.
	s.group = lock.Group{Peers: lock.FirstPeers(1), MaxCounter: s.maxCounter}
	name := DefaultAlgorithm
	if s.Members.Participates() {
		s.group.Self, _ = s.Members.Self()
		s.group.Peers, name = s.view.Active(), s.view.Algorithm
		s.group.Coordinator, _ = s.view.Find(s.view.Coordinator)
		s.suspended = s.view.Suspended()
	}
	s.tellNewcomersOfVoids(before)
	s.startAlgorithm(name)
	if permissive, ok := s.algorithm.(lock.Permissive); ok {
		permissive.Age(time.Duration(s.now.Lease))
	}
	s.restartAccounts()
	s.slots.forgetListeners()
	s.collect()
	s.repeatSlotQueries()

	early := s.early
	s.early = nil
	for i := range early {
		s.receive(&early[i])
		s.collect()
	}
}

func (s *Site) startAlgorithm(name string) {
	if reusable, ok := s.algorithm.(lock.Reusable); ok && name == s.algorithmName {
		reusable.Restart(s.group, s.carried())
	} else {
		s.algorithm, s.algorithmName = algorithms[name](s.group, s.carried(), &s.decided), name
	}
}

// carried returns all that the claims have in the algorithm, in order of Seq.
func (s *Site) carried() []*lock.Waiter {
	waiters := make([]*lock.Waiter, 0, s.load.locks)
	for c := range s.claims.All() {
		for i := range c.steps {
			if c.steps[i].asked {
				waiters = append(waiters, &c.steps[i].Waiter)
			}
		}
	}
	slices.SortFunc(waiters, func(a, b *lock.Waiter) int { return cmp.Compare(a.Seq, b.Seq) })
	return waiters
}

// collect acts on the algorithm's decisions, which may cause more of them. It must
// follow each change to one claim, before another claim is changed.
func (s *Site) collect() {
	d := &s.decided
	for granted, denied, adopted := 0, 0, 0; granted+denied+adopted < len(d.Granted)+len(d.Denied)+len(d.Adopted); {
		switch {
		case granted < len(d.Granted):
			s.onGranted(d.Granted[granted])
			granted++
		case denied < len(d.Denied):
			s.onDenied(d.Denied[denied])
			denied++
		default:
			s.onAdopted(d.Adopted[adopted])
			adopted++
		}
	}
	s.out.LockMessages = slices.Grow(s.out.LockMessages, len(d.Sends))
	for i := range d.Sends {
		e := &d.Sends[i]
		s.noteSend(e)
		s.out.LockMessages = append(s.out.LockMessages, Message{Peer: s.view.Members[e.To].ID, Epoch: s.view.Epoch, Message: e.Message})
	}
	if len(d.Unused) > 0 && s.group.Peers.Len() > 1 {
		s.accounts.unused = append(s.accounts.unused, d.Unused...)
	}
	d.Sends, d.Granted, d.Denied, d.Unused = reuse(d.Sends), reuse(d.Granted), reuse(d.Denied), reuse(d.Unused)
	d.Adopted = reuse(d.Adopted)
}

// noteSend lists a use that is being permitted, or awaits a sign of life from a peer that is asked.
func (s *Site) noteSend(e *lock.Envelope) {
	switch e.Kind {
	case lock.Reply, lock.Noted:
		s.lists[e.To].add(e.Name, e.Mode)
	case lock.Request, lock.SlotQuery, lock.Holding:
		s.asked.Add(e.To)
		s.probeAt = min(s.probeAt, s.now.Lease.Add(membership.ProbeAfter))
	}
}
