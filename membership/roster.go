package membership

import (
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// keptMembers is the size up to which members that are down keep their vote.
// Above it they are removed, so that a fleet can shrink.
const keptMembers = 5

// SetLedgerEpoch gives the epoch of the last batch that this node's ledger has
// applied. The node proposes a change of members only if that is no older than the
// last change: otherwise some majority of the next view might lack a record.
// A machine that is never told has no ledger to wait for.
func (m *Machine) SetLedgerEpoch(epoch uint64) { m.hasLedger, m.ledgerEpoch = true, epoch }

func (m *Machine) ledgerIsSettled() bool { return !m.hasLedger || m.ledgerEpoch >= m.state.View.Since }

// changeRoster adds or removes one member at most: only then does every
// majority of a view overlap every majority of the next. So a newcomer takes the
// place of a member that is down in two views.
func (m *Machine) changeRoster(next *View, now clock.Time) {
	if p, ok := m.dismissed(next, now); ok {
		next.remove(p)
		return
	}
	if p, ok := m.surplus(next, now); ok {
		next.remove(p)
		return
	}
	for i := range m.strangers {
		if s := &m.strangers[i]; m.mayJoin(s, now) && m.makePlace(next, s, now) {
			return
		}
	}
}

// dismissed returns a member that wishes to leave, or that an operator removes.
func (m *Machine) dismissed(next *View, now clock.Time) (lock.Peer, bool) {
	staying := next.Active().Minus(m.FailingDisks()).Minus(m.stopping())
	for p := range next.InState(Down).All() {
		r := m.freshReport(&m.peers[p], now)
		goes := r != nil && r.Wish == Leave || m.order != nil && m.order.Remove == m.peers[p].id
		if goes && next.isMajorityWithout(staying, p) {
			return p, true
		}
	}
	return 0, false
}

// surplus returns a member that a large cluster is better off without.
func (m *Machine) surplus(next *View, now clock.Time) (lock.Peer, bool) {
	if len(next.Members) <= keptMembers {
		return 0, false
	}
	// Members that stop are usually back soon. They go at once only if the rest
	// could not otherwise spare one more.
	outnumbered := next.Active().Minus(m.FailingDisks()).Len() <= next.Majority()
	for _, p := range m.expendable(next, now) {
		if m.isAbsent(p, now) || outnumbered {
			return p, true
		}
	}
	return 0, false
}

// makePlace admits a newcomer, or first removes the member whose place it takes.
// It reports whether it changed the view.
func (m *Machine) makePlace(next *View, newcomer *peer, now clock.Time) bool {
	r := newcomer.report
	namesake := next.Named(r.Name)
	// From five members up, admission comes first and leaves a surplus, so that a
	// newcomer that vanishes does not leave fewer than five.
	displaces := namesake == nil && !next.Vacancy && len(next.Members) < keptMembers
	for _, p := range m.expendable(next, now) {
		if displaces || namesake == &next.Members[p] {
			next.remove(p)
			next.Vacancy = true
			return true
		}
	}
	if namesake != nil || len(next.Members) == lock.MaxPeers {
		return false
	}
	member := Member{ID: newcomer.id, Name: r.Name}
	member.activate(r)
	next.add(member)
	next.Vacancy = false
	return true
}

// expendable returns the members that are down and not about to return, if those
// that still vote are a majority without them. Any that still vote come last.
func (m *Machine) expendable(next *View, now clock.Time) (members []lock.Peer) {
	var voters lock.Set
	// While the active members are a majority, one that has stopped may exit at any moment.
	stoppedMayExit := m.active.Len() >= m.state.View.Majority()
	for p := range lock.FirstPeers(len(m.peers)).All() {
		r := m.freshReport(&m.peers[p], now)
		if r != nil && !r.DiskFailing && (r.Wish == Serve || m.lessees.Has(p) || !stoppedMayExit) {
			voters.Add(p)
		}
	}
	down := next.InState(Down)
	gone := down.Minus(voters)
	for _, candidates := range []lock.Set{gone, down.Minus(gone)} {
		for p := range candidates.All() {
			if (m.isAbsent(p, now) || m.peers[p].latest.Wish == Stop) && next.isMajorityWithout(voters, p) {
				members = append(members, p)
			}
		}
	}
	return members
}

func (m *Machine) isAbsent(p lock.Peer, now clock.Time) bool {
	return p != m.self && now.Sub(m.peers[p].reportAt) >= m.state.View.Timing().Absence()
}

// mayJoin reports whether a node wants to be a member, would hold nobody up,
// could vote, and would find its way back after a crash.
func (m *Machine) mayJoin(s *peer, now clock.Time) bool {
	r := m.freshReport(s, now)
	return r != nil && m.mayServe(r) && r.ReachesAll && !r.DiskFailing && s.stored != 0
}

// isMajorityWithout reports whether voters would be a majority once p is removed.
func (v *View) isMajorityWithout(voters lock.Set, p lock.Peer) bool {
	voters.Remove(p)
	return voters.Len() > (len(v.Members)-1)/2
}

func (v *View) add(m Member) {
	at := 0
	for at < len(v.Members) && v.Members[at].ID < m.ID {
		at++
	}
	v.Members, v.Since = slices.Insert(v.Members, at, m), v.Epoch
	v.Removed = slices.DeleteFunc(v.Removed, func(r Removal) bool { return r.ID == m.ID })
}

func (v *View) remove(p lock.Peer) {
	v.Removed = append(v.Removed, Removal{v.Members[p].ID, v.Members[p].Incarnation})
	v.Removed = v.Removed[max(0, len(v.Removed)-MaxRemoved):]
	v.Members, v.Since = slices.Delete(v.Members, int(p), int(p)+1), v.Epoch
}
