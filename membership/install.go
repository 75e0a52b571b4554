package membership

import (
	"fmt"
	"slices"

	"github.com/ralock/ralock/internal/clock"
)

// install moves to a view, if it is newer. The node acts on it before it is on
// disk: forgetting it in a crash is like not having heard of it yet.
func (m *Machine) install(v *View, now clock.Time) {
	if old := m.state.View; old != nil && (v.Epoch <= old.Epoch || v.Cluster != old.Cluster) {
		return
	}
	m.adopt(v, now)
	m.state.Vote = Vote{}
	m.changes++
}

func (m *Machine) adopt(v *View, now clock.Time) {
	old, known := m.state.View, slices.Concat(m.peers, m.strangers)
	// A majority of a view meets a majority of the next, but perhaps not of a
	// later one with other members. So a node that may not share a member with
	// every lease's majority behaves as if it had just acknowledged everyone.
	unsure := !m.isMember || v.Epoch != old.Epoch+1 || len(v.Members) < len(old.Members)

	m.state.View, m.active = v, v.Active()
	m.self, m.isMember = v.Find(m.state.ID)
	m.peers, m.strangers = make([]peer, len(v.Members)), nil
	for i, member := range v.Members {
		m.peers[i].id = member.ID
	}
	for _, k := range known {
		k.report, k.ackedUs = nil, 0
		if p, ok := v.Find(k.id); ok {
			m.peers[p] = k
		} else if k.id != m.state.ID {
			m.strangers = append(m.strangers, k)
		}
	}
	for p := range m.active.All() {
		if unsure || !old.hasActive(&v.Members[p]) {
			m.peers[p].protected = max(m.peers[p].protected, now.Add(outlast(v.LongestLease())))
		}
	}

	m.installedAt, m.settledAt, m.votedAt, m.nextBeat = now, 0, 0, now
	m.needsView, m.unsent = false, nil
	m.proposer = proposer{order: m.order}
	m.checkLineage()
	if m.err == nil && v.Version > m.speaks {
		m.err = fmt.Errorf("%w: it uses version %d, and this agent speaks up to %d; upgrade it", ErrTooOld, v.Version, m.speaks)
	}
	m.followView(now)
}

func (v *View) hasActive(m *Member) bool {
	p, ok := v.Find(m.ID)
	return ok && v.Members[p].State == Active && v.Members[p].Incarnation == m.Incarnation
}

// followView starts or ends the current incarnation as the view says.
func (m *Machine) followView(now clock.Time) {
	mine := Member{}
	if m.isMember {
		mine = *m.member()
	}
	switch {
	case mine.State == Active && mine.Incarnation == m.incarnation:
		if m.incarnationEnd == 0 {
			m.incarnationEnd = now.Add(m.state.View.Lease)
		}
	case mine.Incarnation == m.incarnation || m.incarnationEnd != 0:
		m.endIncarnation()
	}
}

func (m *Machine) noteSettled(now clock.Time) {
	if m.settledAt != 0 {
		return
	}
	if m.isMember {
		m.peers[m.self].stored = m.stored.epoch()
	}
	stored := 0
	for i := range m.peers {
		if m.peers[i].stored >= m.epoch() {
			stored++
		}
	}
	if stored >= m.state.View.Majority() {
		m.settledAt = now
	}
}
