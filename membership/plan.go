package membership

import (
	"cmp"
	"fmt"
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

func (o *Order) isDone(v *View) bool {
	_, stays := v.Find(o.Remove)
	return !stays && cmp.Or(o.Lease, v.Lease) == v.Lease && cmp.Or(o.Algorithm, v.Algorithm) == v.Algorithm
}

// SetOrder makes the node propose a change until a view has it, or SetOrder(nil).
func (m *Machine) SetOrder(order *Order, now clock.Time) {
	m.order = order
	m.Tick(now)
}

// plan returns the view that should come next, given the incarnations that a
// majority has withdrawn from.
func (m *Machine) plan(evicted lock.Set, now clock.Time) *View {
	v := m.state.View
	next := v.successor()
	// Leases from before a recovery were given by members that are gone.
	next.Recovered = v.Recovered && now.Sub(m.installedAt) < outlast(v.LongestLease())

	m.takeDown(next, evicted, now)
	if !next.Recovered {
		m.planSuspensions(next, now)
		m.planStandIns(next, now)
		// A change of members restarts timers, so it waits for any failover to end.
		if m.hearsAllLessees(next, now) && m.ledgerIsSettled() {
			m.changeRoster(next, now)
		}
	}
	m.reconfigure(next, now)
	m.planCoordinator(next)
	next.raiseVersion()
	return next
}

// takeDown ends the incarnations that were evicted, or that consent.
func (m *Machine) takeDown(next *View, evicted lock.Set, now clock.Time) {
	for i := range next.Members {
		member, r := &next.Members[i], m.freshReport(&m.peers[i], now)
		if evicted.Has(lock.Peer(i)) || r != nil && r.Ended == member.Incarnation {
			member.State = Down
		}
	}
	for i := range slices.Backward(next.Predecessors) {
		if evicted.Has(lock.Peer(len(next.Members) + i)) {
			next.Predecessors = slices.Delete(next.Predecessors, i, i+1)
		}
	}
}

func (m *Machine) mayServe(r *Report) bool {
	return r.Wish == Serve && r.Eligible && r.Speaks >= m.state.View.Version
}

func (m *Member) activate(r *Report) {
	m.State, m.Incarnation, m.Addr, m.Speaks = Active, r.Incarnation, r.Addr, r.Speaks
}

func (m *Machine) hearsAllLessees(next *View, now clock.Time) bool {
	if len(next.Predecessors) > 0 {
		return false
	}
	for p := range next.Lessees().All() {
		if r := m.freshReport(&m.peers[p], now); r == nil || r.Incarnation != next.Members[p].Incarnation {
			return false
		}
	}
	return true
}

// raiseVersion counts members that are down too, since they still vote.
func (v *View) raiseVersion() {
	common := v.Members[0].Speaks
	for i := range v.Members {
		common = min(common, v.Members[i].Speaks)
	}
	v.Version = max(v.Version, common)
}

// isWanted reports whether a planned view changes anything, or a member needs it regardless.
func (m *Machine) isWanted(next *View, now clock.Time) bool {
	for i := range m.peers {
		if r := m.freshReport(&m.peers[i], now); r != nil && r.NeedsView {
			return true
		}
	}
	v := m.state.View
	return !slices.Equal(next.Members, v.Members) || !slices.Equal(next.Predecessors, v.Predecessors) ||
		next.Coordinator != v.Coordinator || next.Recovered != v.Recovered ||
		next.Lease != v.Lease || next.Former != v.Former || next.Algorithm != v.Algorithm
}

// freshReport returns a node's report if it is recent and from this epoch. A
// delayed wish to join therefore cannot bring back a member that has left.
func (m *Machine) freshReport(p *peer, now clock.Time) *Report {
	if now.Sub(p.reportAt) >= m.state.View.Timing().Absence() {
		return nil
	}
	return p.report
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
	if next.Epoch > lock.MaxEpoch {
		return fmt.Errorf("%w: a recovery takes %d, and %d are left", ErrNoEpochs, next.Epoch-v.Epoch, v.EpochsLeft())
	}
	next.Recovered, next.Predecessors, next.Coordinator = true, nil, 0
	next.Since, next.Era = next.Epoch, next.Epoch
	survivors := m.Reached(now)
	for i := range slices.Backward(v.Members) {
		next.Members[i].State = Down
		if !survivors.Has(lock.Peer(i)) {
			next.remove(lock.Peer(i))
		}
	}
	if err := next.Check(); err != nil {
		return err
	}
	m.install(next, now)
	m.review(now)
	return nil
}
