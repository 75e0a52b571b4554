package membership

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// A member that stops is down, but still votes while its process runs. If too
// many stop for the rest to be a majority, they stay (standin.go) and vote each other out.
// Each goes by a view in which it is down, and views are in one order, so the
// last to go has counted on none that went before.

// Wish returns the place that the node wants in the view.
func (m *Machine) Wish() Wish { return m.wish }

// SetWish changes that. A wish to stop or leave consents to the end of this
// process's incarnations, so its holders must be gone.
func (m *Machine) SetWish(wish Wish, now clock.Time) {
	if wish != Serve && (m.Participates() || m.IsSuspended()) {
		m.state.Ended = m.member().Incarnation
		m.changes++
	}
	if wish != Serve || m.wish != Serve { // a stand-in must not come to serve
		m.endIncarnation()
	}
	m.wish = wish
	m.Tick(now)
}

// Departed reports whether a node that wishes to stop or leave can now exit at
// no cost to the others.
func (m *Machine) Departed() bool { return m.wish != Serve && (m.state.View == nil || m.dispensable) }

// isDispensable waits for a majority to store the view that lets the node go,
// or a cluster of two might never learn of it.
func (m *Machine) isDispensable(now clock.Time) bool {
	switch {
	case m.wish == Serve || m.settledAt == 0:
		return false
	case !m.isMember:
		return true
	case m.wish == Leave || m.Participates() || m.IsSuspended():
		return false
	}
	return m.CanStop(now) || m.state.View.isPair() || !m.othersServe(now)
}

// shortOutage is how long a loss of contact must not drive off voters that others rely on.
func (m *Machine) shortOutage() time.Duration { return 3 * m.state.View.Timing().Silence() }

func (m *Machine) othersServe(now clock.Time) bool {
	return slices.ContainsFunc(m.peers, func(p peer) bool {
		return p.id != m.state.ID && p.reportAt != 0 && now.Sub(p.reportAt) < m.shortOutage() && p.latest.Wish == Serve
	})
}

// CanStop reports whether this node is a member, and the other active members
// could agree on a view without it.
func (m *Machine) CanStop(now clock.Time) bool {
	if !m.isMember {
		return false
	}
	staying := 0
	for p := range m.active.Minus(m.Missing(now)).Minus(m.FailingDisks()).All() {
		if p != m.self && m.peers[p].latest.Wish == Serve {
			staying++
		}
	}
	return staying >= m.state.View.Majority()
}

// Stranded reports whether it is no use to wait for Departed: for some time,
// too few members have been able to vote.
func (m *Machine) Stranded(now clock.Time) bool {
	v := m.state.View
	if v == nil || v.EpochsLeft() == 0 {
		return true
	}
	if m.CanAgree(now) {
		return false
	}
	return m.active.Empty() || m.couldAgreeAt == 0 || now.Sub(m.couldAgreeAt) >= m.shortOutage()
}

// CanAgree reports whether the node reaches a majority that can vote.
func (m *Machine) CanAgree(now clock.Time) bool {
	return m.Reached(now).Minus(m.FailingDisks()).Len() >= m.state.View.Majority()
}

// SetDiskFailing says whether the node is unable to store its state. The others
// then stop counting on its vote.
func (m *Machine) SetDiskFailing(failing bool, now clock.Time) {
	m.diskFailing = failing
	m.Tick(now)
}

// FailingDisks returns the members that last said that they cannot store a vote.
func (m *Machine) FailingDisks() (failing lock.Set) {
	for i := range m.peers {
		if m.peers[i].latest.DiskFailing {
			failing.Add(lock.Peer(i))
		}
	}
	return failing
}

// SurvivesWithout reports whether, with a member removed, the active members
// that can vote would still be a majority.
func (m *Machine) SurvivesWithout(p lock.Peer) bool {
	return m.state.View.isMajorityWithout(m.active.Minus(m.FailingDisks()).Minus(m.stopping()), p)
}
