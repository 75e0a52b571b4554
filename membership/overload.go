package membership

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// A large cluster can be overloaded by its own messages, and more of them would only be
// taken for silence. So the slower the answers, the longer news waits, an idle node rests,
// and a rival ballot holds back. With prompt answers, that comes to a few round trips.

// slowBeat is the time between heartbeats that leaves the members mostly free for other work.
func (m *Machine) slowBeat() time.Duration { return max(m.state.View.Timing().Beat(), 6*m.lag) }

// medianLag returns how long the members of a large cluster take to answer.
func (m *Machine) medianLag() time.Duration {
	if !m.state.View.isLarge() {
		return 0
	}
	lags := append(make([]time.Duration, 0, lock.MaxPeers), 0) // its own
	for i := range m.peers {
		if p := &m.peers[i]; p.id != m.state.ID && p.contact != 0 {
			lags = append(lags, p.lag)
		}
	}
	slices.Sort(lags)
	return min(lags[len(lags)/2], 2*m.state.View.Timing().Beat())
}

// newsAt returns when a changed report may go, ahead of the next beat.
func (m *Machine) newsAt() clock.Time {
	if !m.state.View.isLarge() {
		return 0
	}
	answered := 0
	for i := range m.peers {
		if m.peers[i].contact >= m.beatAt {
			answered++
		}
	}
	if answered < m.state.View.Majority() {
		return m.beatAt.Add(max(m.state.View.Timing().Beat(), 4*m.lag))
	}
	return m.beatAt.Add(3 * m.lag)
}

// backoff returns how much longer a ballot of a large cluster is left to its proposer,
// when answers are slow or ballots have collided.
func (m *Machine) backoff() time.Duration {
	if !m.state.View.isLarge() {
		return 0
	}
	collisions := time.Duration(min(max(m.lastRound, 1)-1, 8))
	return max(m.lag, collisions*time.Duration(len(m.peers))*time.Millisecond)
}

// awaitsFounders reports whether a large cluster that has just been founded should put off
// its second view. Those that are still making their links would each need another.
func (m *Machine) awaitsFounders(now clock.Time) bool {
	v := m.state.View
	until := m.installedAt.Add(2 * v.Timing().Absence())
	if !v.isLarge() || v.Epoch > 1 || now >= until {
		return false
	}
	m.wakeBy(until, now)
	return slices.ContainsFunc(m.peers, func(p peer) bool { return p.report == nil || !p.report.Eligible })
}
