package membership

import (
	"math"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// mostPredecessors bounds those of one member, and with them the rate of views
// while it keeps crashing.
const mostPredecessors = 3

// planSuspensions suspends the members that are silent, and makes active those that
// are ready. It never leaves fewer than a majority active.
func (m *Machine) planSuspensions(next *View, now clock.Time) {
	silent := m.silent(now).Intersect(next.Active())
	var waiting []lock.Peer
	for p := range lock.FirstPeers(len(next.Members)).All() {
		switch r := m.freshReport(&m.peers[p], now); {
		case r == nil || !m.mayActivate(next, p, r):
		case m.isWelcome(next, p, r, silent, now):
			next.activate(p, r)
			silent.Remove(p)
		default:
			waiting = append(waiting, p)
		}
	}
	// Probation gives way to the need for a majority. But to swap one silent member
	// for another would only go round in circles.
	for _, p := range waiting {
		sound := next.Active().Minus(silent)
		if next.Active().Len() < next.Majority() || sound.Len() < next.Majority() && m.isInContact(p, sound, now) {
			next.activate(p, m.peers[p].report)
			silent.Remove(p)
		}
	}
	for p := range silent.All() {
		if next.Active().Len() > next.Majority() {
			next.Members[p].State = Suspended
		}
	}
}

// silent returns the active members that a majority accuses, that have restarted or are
// about to, or else one end of a link that no relay has mended.
func (m *Machine) silent(now clock.Time) lock.Set {
	silent := m.agreedOn(func(p lock.Peer) (accused lock.Set) {
		if r := m.freshReport(&m.peers[p], now); r != nil {
			accused = r.Accused
		}
		return accused.Intersect(m.active)
	})
	for p := range m.active.All() {
		if r := m.freshReport(&m.peers[p], now); r != nil && (r.StepsAside || r.Incarnation.Start > m.state.View.Members[p].Incarnation.Start) {
			silent.Add(p)
		}
	}
	if !silent.Empty() {
		return silent
	}
	for a := range m.active.All() {
		ra := m.freshReport(&m.peers[a], now)
		if ra == nil {
			continue
		}
		for b := range ra.Unlinked.Intersect(m.active).All() {
			if rb := m.freshReport(&m.peers[b], now); rb != nil {
				silent.Add(m.weakerEnd(a, b, ra, rb))
				return silent
			}
		}
	}
	return silent
}

// weakerEnd returns the end of a cut link that reaches fewer members, or else that
// can make no new connections, or else has the higher id.
func (m *Machine) weakerEnd(a, b lock.Peer, ra, rb *Report) lock.Peer {
	othersLost := func(r *Report, end lock.Peer) int {
		lost := r.Accused
		lost.Remove(end)
		return lost.Len()
	}
	switch lostA, lostB := othersLost(ra, b), othersLost(rb, a); {
	case lostA > lostB, lostA == lostB && !ra.Connects && rb.Connects:
		return a
	case lostB > lostA, ra.Connects && !rb.Connects:
		return b
	}
	return max(a, b)
}

// mayActivate reports whether a member offers an incarnation that could be made active.
func (m *Machine) mayActivate(next *View, p lock.Peer, r *Report) bool {
	member := &next.Members[p]
	switch {
	case !m.mayServe(r) || r.StepsAside:
		return false
	case member.State == Down:
		return r.Incarnation.After(member.Incarnation)
	case r.Incarnation.Start > member.Incarnation.Start:
		return next.PredecessorsOf(member.ID) < mostPredecessors && len(next.Members)+len(next.Predecessors) < lock.MaxPeers
	}
	return member.State == Suspended && r.Incarnation == member.Incarnation
}

// isWelcome reports whether a member should be made active now. A new process is, at
// once; one that was suspended must first be heard by every active member.
func (m *Machine) isWelcome(next *View, p lock.Peer, r *Report, silent lock.Set, now clock.Time) bool {
	if member := &next.Members[p]; !r.Incarnation.SameProcess(member.Incarnation) {
		// A host that keeps crashing would always have a predecessor, and hold up every join.
		return member.State == Down || !m.wantsRosterChange(next, now)
	}
	judges := next.Active().Intersect(m.active).Minus(silent)
	for judge := range judges.All() {
		theirs := m.freshReport(&m.peers[judge], now)
		if theirs == nil && next.Members[p].State == Suspended || theirs != nil && theirs.Distrusted.Has(p) {
			return false
		}
	}
	return m.isInContact(p, judges, now)
}

// isInContact reports whether a member and some others have no accusations between them.
func (m *Machine) isInContact(p lock.Peer, others lock.Set, now clock.Time) bool {
	for other := range others.All() {
		if r := m.freshReport(&m.peers[other], now); r != nil && r.Accused.Has(p) {
			return false
		}
	}
	return m.peers[p].report.Accused.Intersect(others).Empty()
}

func (m *Machine) wantsRosterChange(next *View, now clock.Time) bool {
	trial := next.successor()
	m.changeRoster(trial, now)
	return len(trial.Members) != len(next.Members)
}

// activate makes a member's reported incarnation active. An earlier one that is not
// down yet stays, as a predecessor.
func (v *View) activate(p lock.Peer, r *Report) {
	member := &v.Members[p]
	if member.State != Down && member.Incarnation != r.Incarnation {
		v.Predecessors = append(v.Predecessors, Lessee{member.ID, member.Incarnation})
	}
	member.activate(r)
}

// PredecessorsOf returns how many predecessors a member has.
func (v *View) PredecessorsOf(id ID) (count int) {
	for _, l := range v.Predecessors {
		if l.ID == id {
			count++
		}
	}
	return count
}

// planCoordinator keeps the coordinator for as long as its incarnation is active, since
// nobody else knows who holds what. The post then goes to a member that has not just
// arrived and has been suspended least, so a sick host does not get it back.
func (m *Machine) planCoordinator(next *View) {
	v := m.state.View
	if next.Algorithm != Central {
		next.Coordinator = 0
		return
	}
	was, ok := v.Find(v.Coordinator)
	remains := false
	if ok && m.active.Has(was) {
		p, found := next.FindLessee(v.Lessee(was))
		remains = found && next.Active().Has(p)
	}
	if remains && m.peers[was].latest.Wish == Serve {
		return
	}

	const arrived, standsIn = 1 << 8, 1 << 9
	leastDoubt := math.MaxInt
	if !remains {
		next.Coordinator = 0
	}
	for p := range next.Active().All() {
		lessee, doubt := next.Lessee(p), arrived
		known := m.find(lessee.ID)
		stops := known != nil && known.latest.Wish != Serve
		// A stand-in yields only to a member that is heard to serve, or two could swap the post without end.
		if remains && (known == nil || known.report == nil || stops) {
			continue
		}
		if stops {
			doubt = standsIn
		} else if was, ok := v.FindLessee(lessee); ok && m.active.Has(was) {
			doubt = m.peers[was].strikes
		}
		if doubt < leastDoubt {
			next.Coordinator, leastDoubt = lessee.ID, doubt
		}
	}
}
