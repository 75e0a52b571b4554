package membership

import (
	"fmt"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// An incarnation has a lease until one lease after it sent a heartbeat that a majority
// of one view acknowledged in that view's epoch. Each of them then protects the
// incarnation for 1.1 leases. Taking the incarnation down needs a majority that does not.

// beat sends heartbeats when they are due, or when there is something new to say.
func (m *Machine) beat(now clock.Time) {
	timing := m.state.View.Timing()
	report := m.report(now)
	m.hasNews = report != m.said
	if now < m.nextBeat && !m.hasNews {
		return
	}
	if due := m.newsAt(); now < min(due, m.nextBeat) {
		m.wakeBy(due, now)
		return
	}
	m.said, m.nextBeat, m.hasNews = report, now.Add(timing.Beat()), false
	m.pace(now)
	if m.wish != Serve && m.quorate && m.settledAt == 0 { // the answers say who has stored the view
		m.nextBeat = now.Add(min(max(hurry, 3*m.lag), max(hurry, timing.Beat())))
	}
	m.sendToOthers(m.heartbeat(report, now))
	for i := range m.peers {
		if p := &m.peers[i]; p.id != m.state.ID {
			p.noteProbe(now)
		}
	}
	m.strangers = slices.DeleteFunc(m.strangers, func(p peer) bool { return now.Sub(p.reportAt) > timing.Lease })
	if m.isMember {
		me := &m.peers[m.self]
		me.report, me.latest, me.reportAt, me.contact = report, *report, now, now
		if m.acknowledge(m.self, m.incarnation, now) {
			m.extendLease(me, now)
		}
	}
}

func (m *Machine) heartbeat(report *Report, now clock.Time) Message {
	return Message{Kind: Heartbeat, Sent: now, Report: report}
}

// report returns what the node has to say; m.said itself if nothing changed.
func (m *Machine) report(now clock.Time) *Report {
	r := Report{Name: m.state.Name, Addr: m.addr, Incarnation: m.incarnation, Wish: m.wish, Speaks: m.speaks, DiskFailing: m.diskFailing, StepsAside: m.stepsAside}
	if v := m.state.View; v != nil {
		reached := m.Reached(now)
		r.Eligible = reached.Len() >= v.Majority() && m.isRecorded()
		r.ReachesAll = m.active.Minus(reached).Empty()
	}
	if m.isMember {
		if mine := m.member(); mine.State != Down && m.hasEnded(mine.Incarnation) {
			r.Ended = mine.Incarnation
		}
		// A vote that binds must end in a view, even if its proposer has died.
		r.NeedsView = m.needsView || m.votedAt != 0 && now.Sub(m.votedAt) >= turnDelay
		r.Expired = m.expired(now)
		m.reportContacts(&r, now)
	}
	if m.said != nil && *m.said == r {
		return m.said
	}
	changed := r // a copy, so that only a change allocates
	return &changed
}

// hasEnded reports whether one of the node's incarnations is surely over. A process
// knows that of its own. Of an earlier process it knows only what that one wrote down.
func (m *Machine) hasEnded(mine Incarnation) bool {
	if mine.SameProcess(m.incarnation) {
		return mine != m.incarnation
	}
	return mine == m.state.Ended
}

// Quorate reports whether the node has two-way contact with a majority.
func (m *Machine) Quorate(now clock.Time) bool {
	return m.state.View != nil && m.Reached(now).Len() >= m.state.View.Majority()
}

// WasQuorate is Quorate as of the last tick or news.
func (m *Machine) WasQuorate() bool { return m.quorate }

// Reached returns the members that the node has two-way contact with.
func (m *Machine) Reached(now clock.Time) (reached lock.Set) {
	for i := range m.peers {
		if p := &m.peers[i]; p.id == m.state.ID || m.isReached(p, now) {
			reached.Add(lock.Peer(i))
		}
	}
	return reached
}

func (m *Machine) isReached(p *peer, now clock.Time) bool {
	return p.contact != 0 && now.Sub(p.contact) < m.state.View.Timing().Silence()+m.restAfter(p.contact)
}

// Missing returns the other active members that will not answer a request: they
// are out of contact, or what answers is a later process, which may not speak
// for the incarnation in the view.
func (m *Machine) Missing(now clock.Time) lock.Set {
	missing := m.active.Minus(m.Reached(now))
	for p := range m.active.All() {
		restarted := m.peers[p].latest.Incarnation.Start > m.state.View.Members[p].Incarnation.Start
		if restarted && m.peers[p].id != m.state.ID {
			missing.Add(p)
		}
	}
	return missing
}

// expired returns the lessees that hold no lease with this node's help.
func (m *Machine) expired(now clock.Time) (incarnations lock.Set) {
	for p := range m.lessees.All() {
		if now >= m.protected[p] {
			incarnations.Add(p)
		}
	}
	return incarnations
}

// acknowledge promises to protect an incarnation, if it is a lessee and not withdrawn from.
func (m *Machine) acknowledge(p lock.Peer, incarnation Incarnation, now clock.Time) bool {
	v := m.state.View
	if !m.isMember || v.Members[p].State == Down || v.Members[p].Incarnation != incarnation || m.state.Vote.Withdrawn.Has(p) {
		return false
	}
	// After a crash, the promise is kept for as long as the stored view says.
	if m.stored == nil || m.stored.LongestLease() < v.Lease {
		return false
	}
	m.protected[p] = max(m.protected[p], now.Add(outlast(v.Lease)))
	return true
}

// onHeartbeat answers a heartbeat, and reports whether it held anything new.
func (m *Machine) onHeartbeat(from ID, msg *Message, now clock.Time) (news bool) {
	ack := Message{Kind: Ack, Sent: msg.Sent, Bound: m.state.Vote.Value != nil}
	p := m.find(from)
	if p == nil && len(m.strangers) < lock.MaxPeers {
		m.strangers = append(m.strangers, peer{id: from})
		p = &m.strangers[len(m.strangers)-1]
	}
	if p != nil {
		p.reportAt, p.latest = now, *msg.Report
		news = p.stored != msg.Stored
		p.stored = msg.Stored
	}
	switch {
	case msg.Epoch < m.epoch():
		m.announce(from)
	case msg.Epoch == m.epoch() && msg.Epoch != 0 && p != nil:
		news = news || p.report == nil || *p.report != *msg.Report
		p.report = msg.Report
		m.lookInto(p.report, now)
		if at, ok := m.state.View.Find(from); ok && m.acknowledge(at, msg.Report.Incarnation, now) {
			ack.Incarnation = msg.Report.Incarnation
		}
	}
	m.send(from, ack)
	return news
}

// onAck notes an answer to a heartbeat, and reports whether it held anything new.
func (m *Machine) onAck(from ID, msg *Message, now clock.Time) (news bool) {
	if msg.Epoch < m.epoch() {
		m.announce(from)
		m.Connected(from, now)
	}
	if m.state.View == nil || msg.Sent > now {
		return false
	}
	at, ok := m.state.View.Find(from)
	if !ok {
		return false
	}
	p, theirs := &m.peers[at], &m.state.View.Members[at]
	news = !m.isReached(p, now) || p.stored != msg.Stored
	news = m.noteAnswer(p, msg.Sent, now) || news
	p.lag = now.Sub(msg.Sent)
	p.contact, p.stored = max(p.contact, msg.Sent), msg.Stored
	news = news || m.hasNews && m.newsAt() < m.wake
	if msg.Epoch != m.epoch() {
		return news
	}
	if !msg.Bound {
		p.unboundAt = max(p.unboundAt, msg.Sent)
	}
	if msg.Incarnation == m.incarnation && m.incarnationEnd != 0 {
		m.extendLease(p, msg.Sent)
	}
	if !m.isMember && m.wish == Serve {
		m.err = m.refusal(theirs)
	}
	return news
}

// refusal returns why this node cannot join, now that it has heard from a member.
func (m *Machine) refusal(heard *Member) error {
	v := m.state.View
	switch {
	case heard.State != Down && heard.Name == m.state.Name: // one that is down makes way
		return fmt.Errorf("%w: %q is an active member at %s", ErrNameTaken, heard.Name, heard.Addr)
	case m.active.Len() == lock.MaxPeers && v.Named(m.state.Name) == nil:
		return ErrFull
	}
	return nil
}

// extendLease counts an acknowledgement of a heartbeat that was sent at sent.
func (m *Machine) extendLease(by *peer, sent clock.Time) {
	v := m.state.View
	by.ackedUs = max(by.ackedUs, sent)
	m.times = m.times[:0]
	for i := range m.peers {
		m.times = append(m.times, m.peers[i].ackedUs)
	}
	since := m.majorityTime()
	if since >= m.wokeAt {
		m.wokeAt = 0
	}
	if since != 0 && since.Add(v.Lease) > m.leaseEnd {
		m.leaseEnd = since.Add(v.Lease)
		m.incarnationEnd = m.leaseEnd
	}
}

// NewestAt returns a time at which the node's view was still the newest, or 0 if it knows of
// none. A majority has since answered it without having accepted a successor.
func (m *Machine) NewestAt(now clock.Time) clock.Time {
	if m.state.View == nil {
		return 0
	}
	m.times = m.times[:0]
	for i := range m.peers {
		if p := &m.peers[i]; p.id == m.state.ID && m.state.Vote.Value == nil {
			m.times = append(m.times, now)
		} else {
			m.times = append(m.times, p.unboundAt)
		}
	}
	return m.majorityTime()
}

// majorityTime returns the latest time that a majority of m.times have reached.
func (m *Machine) majorityTime() clock.Time {
	slices.Sort(m.times)
	return m.times[len(m.times)-m.state.View.Majority()]
}

// checkIncarnation ends an incarnation whose lease has lapsed, before any news can revive it.
func (m *Machine) checkIncarnation(now clock.Time) {
	if m.incarnationEnd != 0 && now >= m.incarnationEnd {
		m.endIncarnation()
		m.wake = now
	}
}

func (m *Machine) endIncarnation() {
	m.incarnation.N++
	m.leaseEnd, m.incarnationEnd = 0, 0
	for i := range m.peers {
		m.peers[i].ackedUs = 0
	}
}
