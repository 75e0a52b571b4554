package membership

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
)

// The heartbeats of a cluster grow with the square of its size, so a large one sends fewer.
// Any of them may be lost anyway, so none of this bears on the safety of a lease.
//
// A node that has no claims, and sees nothing amiss, *rests*: it skips three beats in
// four. Only a holder needs a lease that is at most a beat old. So a claim wakes the
// node, which grants nothing until it has one.

// smallCluster is the most members with which every node sends every heartbeat.
const smallCluster = 7

func (v *View) isLarge() bool { return len(v.Members) > smallCluster }

// rest is what a node knows of its own pace.
type rest struct {
	beatAt   clock.Time    // of the last heartbeat to all
	restedAt clock.Time    // of the last that a rest followed, or 0
	neededAt clock.Time    // when it last had a claim
	wokeAt   clock.Time    // 0 once a majority has acknowledged a heartbeat from then on
	lag      time.Duration // of the median answer, as of the last heartbeat
	isDrowsy bool          // it has rested since it last had a claim
	hasNews  bool          // which waits for answers
}

// Rouse says that the node has a new claim. It reports whether that wakes the node,
// and if so the caller must call Tick.
func (m *Machine) Rouse(now clock.Time) (wakes bool) {
	m.neededAt = now
	if !m.isDrowsy {
		return false
	}
	m.isDrowsy, m.wokeAt, m.nextBeat = false, now, now
	return true
}

// IsWaking reports whether the node has a claim, and its lease may date from before a rest.
func (m *Machine) IsWaking() bool { return m.wokeAt != 0 }

func (m *Machine) isResting() bool { return m.restedAt != 0 && m.restedAt == m.beatAt }

// pace puts off the heartbeat after the one that is being sent, if it can wait.
func (m *Machine) pace(now clock.Time) {
	timing := m.state.View.Timing()
	if m.locks > 0 {
		m.neededAt = now
	}
	m.lag = m.medianLag()
	rest := min(timing.Rest, m.slowBeat()-timing.Beat())
	if m.isCalm() {
		rest = timing.Rest
	}
	if rest > 0 && now.Sub(m.neededAt) >= timing.Silence() {
		m.restedAt, m.isDrowsy = now, true
		m.nextBeat = m.nextBeat.Add(rest)
	}
	m.beatAt = now
}

func (m *Machine) isCalm() bool {
	wasRenewed := m.leaseEnd >= m.beatAt.Add(m.state.View.Lease)
	return m.wish == Serve && m.Participates() && wasRenewed && m.said.Accused.Intersect(m.active).Empty()
}

// restAfter returns how long the node may have rested after a heartbeat that it sent.
func (m *Machine) restAfter(sent clock.Time) time.Duration {
	if m.restedAt == 0 || sent > m.restedAt && !m.isResting() {
		return 0
	}
	return m.state.View.Timing().Rest
}

// lookInto probes the members that another accuses, since this node may be resting.
func (m *Machine) lookInto(r *Report, now clock.Time) {
	if !m.isResting() {
		return
	}
	for p := range r.Accused.Intersect(m.active).All() {
		m.probe(&m.peers[p], now)
	}
}
