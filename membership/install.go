package membership

import (
	"fmt"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// install moves to a view, if it is newer. The node acts on it before it is on
// disk: forgetting it in a crash is like not having heard of it yet.
func (m *Machine) install(v *View, now clock.Time) {
	if old := m.state.View; old != nil && (v.Epoch <= old.Epoch || v.Cluster != old.Cluster) {
		return
	}
	m.adopt(v, now)
	m.state.Vote = Vote{}
	m.state.Agreed = nil
	m.changes++
}

func (m *Machine) adopt(v *View, now clock.Time) {
	old, known := m.state.View, slices.Concat(m.peers, m.strangers)
	// A majority of a view meets a majority of the next, but perhaps not of a
	// later one with other members. So a node that may not share a member with
	// every lease's majority behaves as if it had just acknowledged everyone.
	unsure := !m.isMember || v.Epoch != old.Epoch+1 || len(v.Members) < len(old.Members)

	m.state.View, m.active, m.lessees = v, v.Active(), v.Lessees()
	m.self, m.isMember = v.Find(m.state.ID)
	m.peers, m.strangers = make([]peer, len(v.Members)), nil
	for i, member := range v.Members {
		m.peers[i].id = member.ID
	}
	for _, k := range known {
		k.report, k.ackedUs, k.unboundAt = nil, 0, 0
		if p, ok := v.Find(k.id); ok {
			m.peers[p] = k
		} else if k.id != m.state.ID {
			m.strangers = append(m.strangers, k)
		}
	}
	m.carryProtection(old, unsure, now)
	m.carryContacts(old, now)

	m.installedAt, m.settledAt, m.votedAt, m.nextBeat = now, 0, 0, now
	m.needsView, m.unsent, m.said = false, nil, nil
	if m.order != nil && m.order.isDone(v) { // or two that differ would undo each other without end
		m.order = nil
	}
	m.proposer = proposer{order: m.order}
	m.checkLineage()
	if m.err == nil && v.Version > m.speaks {
		m.err = fmt.Errorf("%w: it uses version %d, and this agent speaks up to %d; upgrade it", ErrTooOld, v.Version, m.speaks)
	}
	m.followView(now)
}

func (m *Machine) carryProtection(old *View, unsure bool, now clock.Time) {
	v, before := m.state.View, m.protected
	m.protected = make([]clock.Time, len(v.Members)+len(v.Predecessors))
	for p := range m.lessees.All() {
		was, known := old.FindLessee(v.Lessee(p))
		if known {
			m.protected[p] = before[was]
		}
		if unsure || !known {
			m.protected[p] = max(m.protected[p], now.Add(outlast(v.LongestLease())))
		}
	}
}

func (m *Machine) carryContacts(old *View, now clock.Time) {
	m.accused = lock.Set{}
	if old == nil {
		return
	}
	v := m.state.View
	for i, member := range v.Members {
		at, known := old.Find(member.ID)
		wasActive := known && old.Members[at].State == Active
		switch p := &m.peers[i]; {
		case wasActive && member.State == Suspended && !p.latest.StepsAside:
			p.strike(now)
		case member.State == Active && (!wasActive || old.Members[at].Incarnation != member.Incarnation):
			p.unansweredSince, p.accusedAt, p.dead = 0, 0, false // its silence counts from here
		}
	}
}

// followView starts or ends the current incarnation as the view says.
func (m *Machine) followView(now clock.Time) {
	mine := Member{}
	if m.isMember {
		mine = *m.member()
	}
	switch {
	case mine.State != Down && mine.Incarnation == m.incarnation:
		if m.incarnationEnd == 0 {
			m.incarnationEnd = now.Add(m.state.View.Lease)
		}
		if m.wish != Serve { // a stand-in holds nothing, however its process ends
			m.state.Ended = m.incarnation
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
