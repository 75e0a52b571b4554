package membership

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// Single-decree Paxos chooses the successor of each view. A promise also
// withdraws from incarnations, which binds its maker for the rest of the epoch.

// proposer is a node's attempt to get the next view chosen.
type proposer struct {
	order *Order // the operator's, until it is done or cancelled

	wantedAt  clock.Time // since when a change has been wanted, or 0
	rivalAt   clock.Time // when another's ballot was last seen, or 0
	lastRound uint64

	ballot      Ballot // zero unless proposing
	startAt     clock.Time
	resendAt    clock.Time
	evict       lock.Set   // the incarnations that it asked to withdraw from
	answered    lock.Set   // in the current phase
	withdrawals []lock.Set // of each promise
	prior       Ballot     // the highest that any promise had accepted
	priorOf     *View
	value       *View // set in the second phase
}

// heldVote is a promise or an acceptance that is not yet on disk.
type heldVote struct {
	Envelope
	change uint64
}

func (v *Vote) binds() bool { return v.Value != nil || !v.Withdrawn.Empty() }

func (m *Machine) onVote(from ID, msg *Message, now clock.Time) {
	if msg.Epoch < m.epoch() {
		m.announce(from)
	}
	if msg.Epoch != m.epoch() || !m.isMember {
		return
	}
	voter, ok := m.state.View.Find(from)
	if !ok {
		return
	}
	m.lastRound = max(m.lastRound, msg.Ballot.Round)
	switch msg.Kind {
	case Prepare, Accept:
		m.vote(from, msg, now)
	case Outbid:
		if m.ballot != (Ballot{}) && m.ballot.less(msg.Ballot) {
			m.ballot, m.rivalAt = Ballot{}, now
		}
	case Promise:
		if msg.Ballot == m.ballot && m.value == nil {
			m.onPromise(voter, msg)
		}
	case Accepted:
		if msg.Ballot == m.ballot && m.value != nil {
			m.answered.Add(voter)
		}
	}
}

// vote is the acceptor.
func (m *Machine) vote(from ID, msg *Message, now clock.Time) {
	vote := m.state.Vote
	if msg.Ballot.less(vote.Promised) {
		m.deliver(Envelope{from, Message{Kind: Outbid, Ballot: vote.Promised}}, now)
		return
	}
	if from != m.state.ID {
		m.rivalAt = now
		if m.ballot.less(msg.Ballot) {
			m.ballot = Ballot{}
		}
	}
	vote.Promised = msg.Ballot
	answer := Message{Kind: Accepted, Ballot: msg.Ballot}
	if msg.Kind == Prepare {
		for p := range m.expired(now).All() {
			if msg.Incarnations.Has(p) {
				vote.Withdrawn.Add(p)
			}
		}
		answer = Message{Kind: Promise, Ballot: msg.Ballot, Incarnations: vote.Withdrawn, Prior: vote.Accepted, View: vote.Value}
	} else if vote.Accepted != msg.Ballot {
		vote.Accepted, vote.Value = msg.Ballot, msg.View
	}
	if vote != m.state.Vote {
		m.state.Vote = vote
		m.changes++
	}
	if vote.binds() && m.votedAt == 0 {
		m.votedAt = now
	}
	// One held vote for each proposer bounds them while the disk is failing.
	m.unsent = slices.DeleteFunc(m.unsent, func(h heldVote) bool { return h.To == from })
	m.unsent = append(m.unsent, heldVote{Envelope{from, answer}, m.changes})
	m.releaseVotes(now)
}

func (m *Machine) releaseVotes(now clock.Time) {
	for len(m.unsent) > 0 && m.unsent[0].change <= m.saved {
		vote := m.unsent[0].Envelope
		m.unsent = m.unsent[1:]
		m.deliver(vote, now)
	}
}

// deliver sends a Paxos message, which the node may be addressing to itself.
func (m *Machine) deliver(e Envelope, now clock.Time) {
	if e.To != m.state.ID {
		m.send(e.To, e.Message)
		return
	}
	e.Epoch = m.epoch()
	m.onVote(e.To, &e.Message, now)
}

func (m *Machine) onPromise(voter lock.Peer, msg *Message) {
	m.answered.Add(voter)
	m.withdrawals[voter] = msg.Incarnations
	if msg.View != nil && m.prior.less(msg.Prior) {
		m.prior, m.priorOf = msg.Prior, msg.View
	}
}

// propose starts a ballot when a change is wanted and it is this node's turn,
// and moves its ballot on.
func (m *Machine) propose(now clock.Time) {
	if !m.isMember || !m.quorate || m.state.View.EpochsLeft() == 0 {
		m.ballot, m.wantedAt = Ballot{}, 0
		return
	}
	if m.votedAt != 0 {
		m.wakeBy(m.votedAt.Add(turnDelay), now)
	}
	if m.ballot == (Ballot{}) && !m.startBallot(now) {
		return
	}
	m.wakeBy(now.Add(hurry), now)

	v := m.state.View
	if m.value == nil && m.answered.Len() >= v.Majority() {
		// The first majority to promise may not be the one that withdraws.
		evicted := m.agreedOn(func(p lock.Peer) lock.Set { return m.withdrawals[p] })
		if m.evict.Minus(evicted).Empty() || now.Sub(m.startAt) >= turnDelay {
			m.value = m.priorOf
			if m.value == nil {
				m.value = m.plan(evicted, now)
				// Reports that came meanwhile may have removed the reason. A view without
				// one would void those reports, and bring the reason back, without end.
				if m.evict.Empty() && !m.isWanted(m.value, now) {
					m.ballot, m.value, m.wantedAt = Ballot{}, nil, 0
					return
				}
			}
			m.answered, m.resendAt = lock.Set{}, now
		}
	}
	if m.value != nil && m.answered.Len() >= v.Majority() {
		chosen := m.value
		m.sendToOthers(Message{Kind: Announce, View: chosen})
		for _, s := range m.strangers {
			m.send(s.id, Message{Kind: Announce, View: chosen})
		}
		m.install(chosen, now)
		return
	}
	// A ballot is repeated rather than replaced, so a slow disk can finish it.
	if now >= m.resendAt {
		m.resendAt = now.Add(turnDelay/2 + 2*m.backoff())
		msg := Message{Kind: Prepare, Ballot: m.ballot, Incarnations: m.evict}
		if m.value != nil {
			msg = Message{Kind: Accept, Ballot: m.ballot, View: m.value}
		}
		for p := range lock.FirstPeers(len(v.Members)).Minus(m.answered).All() {
			m.deliver(Envelope{v.Members[p].ID, msg}, now)
		}
	}
}

func (m *Machine) startBallot(now clock.Time) bool {
	if m.awaitsFounders(now) {
		return false
	}
	// Asking for withdrawals that cannot win would only bind their makers.
	evict := m.agreedOn(func(p lock.Peer) (incarnations lock.Set) {
		if r := m.freshReport(&m.peers[p], now); r != nil {
			incarnations = r.Expired
		}
		return incarnations
	})
	if !m.isWanted(m.plan(evict, now), now) {
		m.wantedAt = 0
		return false
	}
	if m.wantedAt == 0 {
		m.wantedAt = now
	}
	if turn := m.turn(now); now < turn {
		m.wakeBy(turn, now)
		return false
	}
	m.proposer = proposer{
		order: m.order, wantedAt: m.wantedAt, lastRound: m.lastRound,
		ballot:  Ballot{Round: max(m.lastRound, m.state.Vote.Promised.Round) + 1, Proposer: m.state.ID, Start: m.incarnation.Start},
		startAt: now, resendAt: now, evict: evict, withdrawals: make([]lock.Set, len(m.peers)),
	}
	return true
}

// turn returns when this node may start a ballot: at once if it is the first in
// line, or has an order that the others know nothing of. The line is in order of id,
// but those that are active and not silent go first.
func (m *Machine) turn(now clock.Time) clock.Time {
	ahead, fit := m.Reached(now).Minus(m.accused), m.active.Minus(m.silent(now))
	ahead = ahead.Minus(m.unawareOfRestart(now))
	lower := ahead.Intersect(lock.FirstPeers(int(m.self)))
	if fit.Has(m.self) {
		ahead = lower.Intersect(fit)
	} else {
		ahead = ahead.Intersect(fit).Union(lower)
	}
	var delay clock.Time
	if !ahead.Empty() && m.order == nil {
		delay = clock.Time(turnDelay + time.Duration(ahead.Len()-1)*turnStep + time.Duration(3+ahead.Len())*m.backoff())
	}
	if m.rivalAt != 0 {
		return max(m.wantedAt, m.rivalAt) + max(delay, clock.Time(turnDelay+4*m.backoff()))
	}
	return m.wantedAt + delay
}

// agreedOn returns the lessees that are in the sets of a majority.
func (m *Machine) agreedOn(setOf func(lock.Peer) lock.Set) (incarnations lock.Set) {
	var votes [lock.MaxPeers]uint16
	for voter := range m.peers {
		for p := range setOf(lock.Peer(voter)).All() {
			votes[p]++
			if int(votes[p]) >= m.state.View.Majority() && m.lessees.Has(p) {
				incarnations.Add(p)
			}
		}
	}
	return incarnations
}
