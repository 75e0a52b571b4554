package membership

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// Order is a change that an operator asked for. Zero fields change nothing.
type Order struct {
	Remove    ID // a member that is down
	Lease     time.Duration
	Algorithm string
}

// SetOrder makes the node propose a change until SetOrder(nil).
func (m *Machine) SetOrder(order *Order, now clock.Time) {
	m.order = order
	m.Tick(now)
}

// plan returns the view that should come next, given the incarnations that a majority
// has withdrawn from, and whether anyone needs it.
func (m *Machine) plan(evicted lock.Set, now clock.Time) (next *View, wanted bool) {
	v := m.state.View
	next = v.successor()
	// Leases from before a recovery were given by members that are gone.
	next.Recovered = v.Recovered && now.Sub(m.installedAt) < outlast(v.LongestLease())

	allHeard := true
	for i := range next.Members {
		member, r := &next.Members[i], m.freshReport(&m.peers[i], now)
		if evicted.Has(lock.Peer(i)) || r != nil && r.Ended == member.Incarnation {
			member.Active = false
		}
		if r == nil {
			allHeard = allHeard && !member.Active
			continue
		}
		wanted = wanted || r.NeedsView
		if !member.Active && !next.Recovered && r.Wish == Serve && r.Quorate && r.Incarnation.After(member.Incarnation) {
			member.Active, member.Incarnation, member.Addr = true, r.Incarnation, r.Addr
		}
		allHeard = allHeard && (!member.Active || member.Incarnation == r.Incarnation)
	}

	// Majorities of two views overlap only if they differ by one member at most.
	// Such a change restarts timers, so it waits for any failover to end.
	if allHeard && !next.Recovered && !m.removeOne(next, now) {
		m.admitOne(next, now)
	}
	m.reconfigure(next, now)
	return next, wanted || !slices.Equal(next.Members, v.Members) || next.Recovered != v.Recovered ||
		next.Lease != v.Lease || next.Former != v.Former || next.Algorithm != v.Algorithm
}

// freshReport returns a node's report if it is recent and from this epoch. A
// delayed wish to join therefore cannot bring back a member that has left.
func (m *Machine) freshReport(p *peer, now clock.Time) *Report {
	if now.Sub(p.reportAt) >= m.state.View.Timing().Silence() {
		return nil
	}
	return p.report
}

// removeOne removes a member that is down and has a reason to go.
func (m *Machine) removeOne(next *View, now clock.Time) bool {
	silence := next.Timing().Silence()
	for i, member := range next.Members {
		if member.Active || !next.SurvivesWithout(lock.Peer(i)) {
			continue
		}
		p := &m.peers[i]
		r := m.freshReport(p, now)
		leaves := r != nil && r.Wish == Leave
		absent := now.Sub(p.reportAt) >= silence && p.id != m.state.ID
		replaced := slices.ContainsFunc(m.strangers, func(s peer) bool {
			return m.mayJoin(&s, now) && s.report.Name == member.Name
		})
		if leaves || m.order != nil && m.order.Remove == member.ID || absent && (replaced || len(next.Members) > keptMembers) {
			next.Members = slices.Delete(next.Members, i, i+1)
			return true
		}
	}
	return false
}

func (m *Machine) admitOne(next *View, now clock.Time) {
	for i := range m.strangers {
		s := &m.strangers[i]
		if r := s.report; m.mayJoin(s, now) && next.Named(r.Name) == nil && len(next.Members) < lock.MaxPeers {
			next.add(Member{ID: s.id, Name: r.Name, Addr: r.Addr, Active: true, Incarnation: r.Incarnation})
			return
		}
	}
}

// mayJoin reports whether a node wants to be a member, would hold nobody up,
// and would find its way back after a crash.
func (m *Machine) mayJoin(s *peer, now clock.Time) bool {
	r := m.freshReport(s, now)
	return r != nil && r.Wish == Serve && r.Quorate && r.ReachesAll && s.stored != 0
}

func (m *Machine) reconfigure(next *View, now clock.Time) {
	// Once a majority has stored a view, no lease is given under an earlier one.
	if m.settledAt != 0 && now.Sub(m.settledAt) >= outlast(next.Former) {
		next.Former = 0
	}
	if m.order == nil {
		return
	}
	if m.order.Algorithm != "" {
		next.Algorithm = m.order.Algorithm
	}
	if lease := m.order.Lease; lease != 0 {
		if lease < next.Lease {
			next.Former = max(next.Former, next.Lease)
		}
		next.Lease = lease
	}
}

// Recover imposes a view of the members that this node reaches, for when the
// majority is gone for good. The epoch leaps, since the survivors may have
// missed views; salt keeps two recoveries from choosing the same one.
func (m *Machine) Recover(salt uint16, now clock.Time) error {
	const leap = 1 << 16
	m.checkIncarnation(now)
	v := m.state.View
	next := v.successor()
	next.Epoch += leap + uint64(salt)
	next.Recovered, next.Members = true, nil
	for p := range m.Reached(now).All() {
		survivor := v.Members[p]
		survivor.Active = false
		next.Members = append(next.Members, survivor)
	}
	if err := next.Check(); err != nil {
		return err
	}
	m.install(next, now)
	m.review(now)
	return nil
}
