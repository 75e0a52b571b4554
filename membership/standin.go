package membership

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// Nothing is granted, and the members cannot change, unless a majority is active.
// So a member that stays to vote after it has stopped also *stands in*: a new
// incarnation of it is active, and answers the others. It never has a lease to
// give out, so any view may take it down.

// planStandIns keeps just as many stand-ins as the members that serve need for a majority.
func (m *Machine) planStandIns(next *View, now clock.Time) {
	var standing, willing []lock.Peer
	var serving, unheard lock.Set
	others := next.Active()
	for p := range lock.FirstPeers(len(next.Members)).All() {
		member, r := &next.Members[p], m.freshReport(&m.peers[p], now)
		switch {
		case r == nil:
			unheard.Add(p)
		case r.Wish == Serve:
			serving.Add(p)
		case member.State == Active && r.Incarnation == member.Incarnation && r.Wish == Stop:
			standing = append(standing, p)
			others.Remove(p)
		case r.Incarnation == member.Incarnation:
			member.State = Down
			others.Remove(p)
		case member.State == Down && r.Wish == Stop && r.Eligible && r.Speaks >= next.Version && r.Incarnation.After(member.Incarnation):
			willing = append(willing, p)
		}
	}
	needed := max(0, next.Majority()-others.Len())
	// Stand-ins come only for a member that is heard to serve, and go only when all are heard
	// not to. Two proposers that hear different members would otherwise undo each other without end.
	if len(standing) > 0 {
		serving = serving.Union(unheard)
	}
	if others.Intersect(serving).Empty() || next.isPair() || needed > len(standing)+len(willing) {
		needed = 0
	}
	for _, p := range standing[min(needed, len(standing)):] {
		next.Members[p].State = Down
	}
	for _, p := range willing[:max(0, needed-len(standing))] {
		next.activate(p, m.peers[p].report)
	}
}

// isPair reports whether the other members could never be a majority without one,
// which therefore does not wait for that.
func (v *View) isPair() bool { return len(v.Members) <= 2 && !v.Vacancy }

// stopping returns the members that last wished to stop or leave.
func (m *Machine) stopping() (members lock.Set) {
	for i := range m.peers {
		if m.peers[i].latest.Wish != Serve {
			members.Add(lock.Peer(i))
		}
	}
	return members
}
