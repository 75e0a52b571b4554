package membership

import (
	"cmp"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// A node accuses an active member that has stopped answering, and a majority of
// accusers suspends it (suspend.go). That takes no lock from anyone, so it can be eager.
//
// Every heartbeat is a probe. A node whose request has waited sends one more, and if
// that is late too, asks the others to probe as well.

const (
	// ProbeAfter is how long a request waits before its addressee is probed, and
	// how late a probe's answer is before the others are asked.
	ProbeAfter = 30 * time.Millisecond
	// baseTimeout is how late an answer must be for an accusation. With ProbeAfter
	// twice over and a vote, it bounds the stall after a member freezes.
	baseTimeout = 150 * time.Millisecond
	// mostPatience bounds how often the timeout is doubled.
	mostPatience = 3
	// memory is how long a suspension or a doubling counts for.
	memory = time.Minute
	// together is how close two members' slow answers must be to have one cause.
	together = 10 * time.Second
	// cutLinkWait is how long a relay has to mend a link, before one end is suspended.
	cutLinkWait = time.Second
	// restartTime is how long a member may take, for each thousand locks, to start the
	// algorithm over in a new view. If that counted as silence, each view that
	// reinstated a member with many locks would get it suspended again.
	restartTime = 5 * time.Millisecond
)

// contactState is how promptly a peer answers.
type contactState struct {
	unansweredSince clock.Time // when the oldest unanswered probe was sent, or 0
	probedAt        clock.Time // when the latest was
	answeredAt      clock.Time
	roundTrip       time.Duration
	lag             time.Duration // of its latest answer
	awaited         bool          // a request waits for it, and the others have not been told
	dead            bool          // its port refuses connections, or gossip says so
	relinked        bool          // its link was remade during this silence

	accusedAt   clock.Time // or 0
	promptSince clock.Time // no probe has timed out since then; 0 while one has

	strikes  int // its suspensions, less one for each quiet minute
	struckAt clock.Time
}

// accuser is what a node knows of its own fitness to accuse.
type accuser struct {
	// wellSince is since when the node has been running, and hearing from a majority.
	wellSince clock.Time
	// patience doubles the timeout, while the whole cluster is slow.
	patience   int
	patientAt  clock.Time
	slowMember ID // the last one with a silence that ended by itself
	slowAt     clock.Time
	doubtedAt  clock.Time
	dialedAt   clock.Time
	locks      int // its own

	accused lock.Set
}

// Probe asks some members for a sign of life, since a request waits for them.
func (m *Machine) Probe(members lock.Set, now clock.Time) {
	for p := range members.Intersect(m.active).All() {
		m.probe(&m.peers[p], now)
		m.peers[p].awaited = m.peers[p].unansweredSince != 0
	}
}

func (m *Machine) probe(p *peer, now clock.Time) {
	if p.id != m.state.ID && p.unansweredSince == 0 && now.Sub(p.probedAt) >= m.patient(ProbeAfter)/2 && m.said != nil {
		m.send(p.id, m.heartbeat(m.said, now))
		p.noteProbe(now)
		if m.isResting() { // nothing else would wake it in time
			m.wakeBy(m.timeoutAt(p, m.wellSince), now)
		}
	}
}

func (m *Machine) onDoubt(msg *Message, now clock.Time) {
	if msg.Epoch == m.epoch() {
		for p := range msg.Incarnations.Intersect(m.active).All() {
			m.probe(&m.peers[p], now)
		}
	}
}

func (c *contactState) noteProbe(now clock.Time) {
	c.unansweredSince, c.probedAt = cmp.Or(c.unansweredSince, now), now
}

// noteAnswer takes the answer to a probe, and reports whether the peer was thought silent.
func (m *Machine) noteAnswer(p *peer, sent, now clock.Time) (news bool) {
	// The probes of one silence are answered together, and it counts only once.
	silentSince := max(p.unansweredSince, p.answeredAt, m.wellSince, m.restartedBy(p))
	p.answeredAt = now
	// It follows the quickest answers, so that a lossy link gains no allowance.
	p.roundTrip = min(now.Sub(sent), p.roundTrip+p.roundTrip/4+time.Millisecond)
	if sent < p.unansweredSince {
		return false
	}
	if p.unansweredSince != 0 && !p.dead && !p.relinked && !m.isExplained(p) {
		m.noteSlow(p.id, now.Sub(silentSince)-p.roundTrip, now)
	}
	news = p.accusedAt != 0 || p.promptSince == 0
	p.unansweredSince, p.awaited, p.dead, p.relinked = 0, false, false, false
	if p.probedAt > sent {
		p.unansweredSince = p.probedAt
	}
	return news
}

// isExplained reports whether a peer's silence began with it or this node suspended
// for some time. That one is known to be sick, so the silence says nothing of the cluster.
func (m *Machine) isExplained(p *peer) bool {
	const someTime = 2 * time.Second // a hasty suspension is over sooner
	isOut := func(end *peer) bool {
		at, _ := m.state.View.Find(end.id)
		return !m.active.Has(at) && p.unansweredSince.Sub(end.struckAt) > someTime
	}
	return isOut(p) || m.isMember && isOut(&m.peers[m.self])
}

// noteSlow takes a silence that ended by itself. If two members, this one included, have
// such silences, the timeout doubles until it covers them, and stays while they go on.
// One slow member gets no such allowance, since every lock would wait for it.
func (m *Machine) noteSlow(id ID, silence time.Duration, now clock.Time) {
	const longest = 4 * baseTimeout // any longer silence was a fault
	if silence < max(baseTimeout, m.patient(baseTimeout)/2) || silence >= m.patient(longest) {
		return
	}
	another := m.slowMember != 0 && m.slowMember != id && now.Sub(m.slowAt) < together
	m.slowMember, m.slowAt = id, now
	if !another {
		return
	}
	m.patientAt = now
	for m.patience < mostPatience && m.patient(baseTimeout) <= silence {
		m.patience++
	}
	for i := range m.peers { // the fault was not theirs
		m.peers[i].strikes = min(m.peers[i].strikes, 1)
	}
}

func (m *Machine) patient(d time.Duration) time.Duration { return d << m.patience }

// Accuse says that a node's port refuses connections, or that gossip reports it dead.
func (m *Machine) Accuse(id ID, now clock.Time) {
	p := m.find(id)
	if p == nil || id == m.state.ID || m.state.View == nil {
		return
	}
	if p.contact == 0 || now.Sub(p.contact) > 2*m.state.View.Timing().Beat()+m.restAfter(p.contact) { // or the news is stale
		p.contact, p.dead = 0, true
		m.Tick(now)
	}
}

// Dialed says that the node has just made a new connection to some agent.
func (m *Machine) Dialed(now clock.Time) { m.dialedAt = now }

// SetLoad says how many locks the node holds or waits for.
func (m *Machine) SetLoad(locks int) { m.locks = locks }

// restartedBy returns when a peer must have dealt with the current view. A
// coordinator deals with everyone's locks.
func (m *Machine) restartedBy(p *peer) clock.Time {
	const most = 1000 // more than any node may have, so no report buys immunity
	load := time.Duration(p.latest.Load)
	if p.id == m.state.View.Coordinator {
		for i := range m.peers {
			load += time.Duration(m.peers[i].latest.Load)
		}
	}
	return m.installedAt.Add(min(load, most) * restartTime)
}

// noteOwnDelay discounts a time in which the node was not running. Answers that
// came meanwhile may still be unread.
func (m *Machine) noteOwnDelay(now clock.Time) {
	if m.wake != clock.Never && now.Sub(m.wake) > ProbeAfter {
		m.wellSince = max(m.wellSince, now.Add(-m.patient(baseTimeout)/2))
		m.noteSlow(m.state.ID, now.Sub(m.wake), now)
	}
}

// reviewContacts decides whom the node accuses.
func (m *Machine) reviewContacts(now clock.Time) {
	if m.patience > 0 && now.Sub(m.patientAt) >= memory {
		m.patience, m.patientAt = m.patience-1, now
	}
	answering := 0
	for i := range m.peers {
		if p := &m.peers[i]; !p.dead && now < m.timeoutAt(p, 0) {
			answering++
		}
	}
	if answering < m.state.View.Majority() {
		m.wellSince = now
	}

	m.accused = lock.Set{}
	for i := range m.peers {
		if p := &m.peers[i]; p.id != m.state.ID {
			m.reviewContact(lock.Peer(i), now)
		}
	}
	m.spreadDoubts(now)
}

func (m *Machine) reviewContact(at lock.Peer, now clock.Time) {
	p := &m.peers[at]
	for p.strikes > 0 && now.Sub(p.struckAt) >= memory {
		p.strikes, p.struckAt = p.strikes-1, p.struckAt.Add(memory)
	}
	if !p.dead && now < m.timeoutAt(p, m.wellSince) {
		p.accusedAt = 0
		if now < m.timeoutAt(p, 0) {
			p.promptSince = cmp.Or(p.promptSince, now)
			m.examine(at, now)
		}
		return
	}
	p.promptSince = 0
	m.accused.Add(at)
	if !m.active.Has(at) {
		return
	}
	if p.accusedAt == 0 {
		p.accusedAt = now
		m.Reroute = append(m.Reroute, p.id) // it may only be the link
	}
	m.wakeBy(p.accusedAt.Add(m.cutLinkWait()), now)
}

// examine probes a member on probation often. A lossy link can pass a few beats by luck.
func (m *Machine) examine(at lock.Peer, now clock.Time) {
	p := &m.peers[at]
	if m.active.Has(at) || p.strikes == 0 || now.Sub(p.promptSince) >= Probation(p.strikes) {
		return
	}
	pause := max(50*time.Millisecond, time.Duration(len(m.peers))*10*time.Millisecond) // so it gets 100 a second at most
	if now.Sub(p.probedAt) >= pause {
		m.probe(p, now)
	}
	m.wakeBy(p.probedAt.Add(pause), now)
}

// timeoutAt returns when a peer's silence grows too long, counting from no earlier than since.
func (m *Machine) timeoutAt(p *peer, since clock.Time) clock.Time {
	if p.unansweredSince == 0 {
		return clock.Never
	}
	if p.promptSince != 0 { // a new view does not excuse a silence that was already too long
		since = max(since, m.restartedBy(p))
	}
	return max(p.unansweredSince, since).Add(p.roundTrip + m.patient(baseTimeout))
}

// spreadDoubts asks the others to probe the members that keep a request waiting.
func (m *Machine) spreadDoubts(now clock.Time) {
	var doubted lock.Set
	for at := range m.active.All() {
		if p := &m.peers[at]; p.awaited {
			due := max(p.unansweredSince.Add(p.roundTrip+m.patient(ProbeAfter)), m.doubtedAt.Add(m.patient(baseTimeout)))
			if now >= due {
				p.awaited = false
				doubted.Add(at)
			}
			m.wakeBy(due, now)
		}
	}
	if !doubted.Empty() && doubted.Len() < m.state.View.Majority() { // or the fault is this node's
		m.doubtedAt = now
		m.sendToOthers(Message{Kind: Doubt, Incarnations: doubted})
	}
}

func (m *Machine) cutLinkWait() time.Duration {
	return cutLinkWait + m.patient(baseTimeout) - baseTimeout
}

// reportContacts adds to a report what the node thinks of the others.
func (m *Machine) reportContacts(r *Report, now clock.Time) {
	r.Accused, r.Load = m.accused, uint32(m.locks/1000)
	// Good news waits for a beat, so a flicker is no flood.
	if due := min(m.nextBeat, m.beatAt.Add(m.slowBeat())); m.said != nil && now < due {
		if r.Accused != m.said.Accused {
			m.wakeBy(due, now)
		}
		r.Accused, r.Load = r.Accused.Union(m.said.Accused), m.said.Load
	}
	for i, member := range m.state.View.Members {
		switch p := &m.peers[i]; {
		case p.id == m.state.ID:
		case member.State == Active:
			if p.accusedAt != 0 && now.Sub(p.accusedAt) >= m.cutLinkWait() {
				r.Unlinked.Add(lock.Peer(i))
			}
			if p.accusedAt != 0 && m.dialedWithout(p) && now.Sub(p.accusedAt) >= cutLinkWait/2 {
				r.Connects = true
			}
		case member.State == Suspended || p.strikes > 0:
			if p.promptSince == 0 || now.Sub(p.promptSince) < Probation(p.strikes) {
				r.Distrusted.Add(lock.Peer(i))
			}
		}
	}
}

// dialedWithout reports whether the node has made a new connection lately, and since
// it last heard from an accused peer. One from before then may predate the fault.
func (m *Machine) dialedWithout(p *peer) bool {
	return m.dialedAt > max(p.answeredAt, p.accusedAt.Add(-cutLinkWait))
}

// Probation returns how long a suspended member must answer promptly before it is
// reinstated. It bounds the rate of views, and the harm of a host that keeps failing.
func Probation(strikes int) time.Duration {
	const first, longest = 500 * time.Millisecond, 30 * time.Second
	return min(first<<max(0, strikes-1), longest)
}

// strike notes that a view has suspended a peer.
func (c *contactState) strike(now clock.Time) {
	const most = 7 // which gives the longest probation
	c.strikes, c.struckAt, c.promptSince = min(c.strikes+1, most), now, 0
}

// unawareOfRestart returns the members that may not know that an active one has
// restarted, since they have no link to it. This node knows, and need not wait for them.
func (m *Machine) unawareOfRestart(now clock.Time) (members lock.Set) {
	if m.Missing(now).Intersect(m.Reached(now)).Empty() {
		return members
	}
	for at := range m.active.All() {
		if r := m.freshReport(&m.peers[at], now); r != nil && !r.ReachesAll {
			members.Add(at)
		}
	}
	return members
}

// Answering returns the members whose process in the view answers this node now.
func (m *Machine) Answering(now clock.Time) (members lock.Set) {
	for at := range m.Reached(now).All() {
		if p := &m.peers[at]; p.promptSince != 0 && p.latest.Incarnation.SameProcess(m.state.View.Members[at].Incarnation) {
			members.Add(at)
		}
	}
	return members
}
