package membership

import (
	"errors"
	"fmt"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// Errors that stop a node.
var (
	ErrNameTaken = errors.New("the name is taken")
	ErrFull      = fmt.Errorf("the cluster has %d members, which is the limit", lock.MaxPeers)
	ErrTooOld    = errors.New("the cluster has moved to a newer protocol")
)

// Machine is one node's views and leases. It is pure: the time is an argument,
// messages go to Sends, and the caller stores what Unsaved returns.
//
// lease.go has the heartbeats and the rules that make a lease safe, rest.go and overload.go
// their pace, paxos.go the voting, accuse.go who seems silent, plan.go, suspend.go and roster.go what to
// propose, install.go the move to a new
// view, depart.go when a node may exit, and copy.go how copied directories are found.
type Machine struct {
	// Sends is the messages to send, which the caller takes and empties.
	Sends []Envelope
	// Reroute is the peers that have just been accused, which the caller takes and empties.
	Reroute []ID

	state  State
	addr   string
	speaks Version
	err    error

	// The view's members, by position, and the nodes outside it that are heard from.
	peers     []peer
	strangers []peer
	self      lock.Peer
	isMember  bool
	active    lock.Set
	lessees   lock.Set
	// protected is, for each lessee, until when a lease that this node gave it may be running.
	protected []clock.Time

	incarnation    Incarnation
	wish           Wish
	stepsAside     bool
	needsView      bool         // the caller asked for one
	leaseEnd       clock.Time   // of incarnation; 0 before its first lease
	incarnationEnd clock.Time   // when incarnation ends unless its lease is extended; 0 until it is active
	said           *Report      // in the last heartbeat
	times          []clock.Time // scratch
	nextBeat       clock.Time
	wake           clock.Time

	// As of the last review.
	quorate      bool
	dispensable  bool       // see Departed
	couldAgreeAt clock.Time // when a majority was last able to vote, or 0

	installedAt clock.Time
	settledAt   clock.Time // when a majority was first known to have stored the view, or 0
	votedAt     clock.Time // when the vote began to bind, or 0

	// Votes wait in unsent until the state that they depend on is on disk.
	changes, saving, saved uint64
	savingView, stored     *View // nil before the first
	unsent                 []heldVote
	recordedBy             uint64 // the change that put this process in the lineage, or 0
	diskFailing            bool

	hasLedger   bool
	ledgerEpoch uint64 // see SetLedgerEpoch

	proposer
	accuser
	rest
}

// peer is what a node knows of another, or of itself.
type peer struct {
	id        ID
	report    *Report    // its latest heartbeat in this epoch, or nil
	latest    Report     // its latest heartbeat of any epoch
	reportAt  clock.Time // when any heartbeat last arrived
	contact   clock.Time // when we sent the last heartbeat that it answered, or 0
	stored    uint64
	ackedUs   clock.Time // when we sent the last heartbeat that it acknowledged in this epoch, or 0
	unboundAt clock.Time // when we sent the last that it answered in this epoch without being Bound, or 0
	contactState
}

// New starts a process's machine. The caller has counted this start in
// state.Starts, and stored that. Times must be above 0.
func New(state State, addr string, nonce uint32, now clock.Time) *Machine {
	m := &Machine{state: state, addr: addr, speaks: MaxVersion, incarnation: Incarnation{Start: state.Starts, Nonce: nonce, N: 1}, wake: now}
	m.err = state.Lineage.Check()
	if state.View != nil {
		m.stored = state.View
		m.state.View = nil
		m.adopt(state.View, now)
		if state.Vote.binds() {
			m.votedAt = now
		}
	}
	return m
}

// ID returns the node's id.
func (m *Machine) ID() ID { return m.state.ID }

// View returns the current view, or nil before the node has heard of one.
func (m *Machine) View() *View { return m.state.View }

// Self returns the node's position in the view, if it has one.
func (m *Machine) Self() (lock.Peer, bool) { return m.self, m.isMember }

// Incarnation returns the current incarnation. When it changes, the last one's locks are lost.
func (m *Machine) Incarnation() Incarnation { return m.incarnation }

// LeaseEnd returns when the current incarnation's lease ends, or 0 if it has had none
// or is only a stand-in.
func (m *Machine) LeaseEnd() clock.Time {
	if m.wish != Serve {
		return 0
	}
	return m.leaseEnd
}

// Participates reports whether the lock algorithm counts on this process. A
// process never answers for an earlier one, whose holders may be alive.
func (m *Machine) Participates() bool {
	return m.isMember && m.member().State == Active && m.member().Incarnation.SameProcess(m.incarnation)
}

// IsSuspended reports whether the view has suspended this process.
func (m *Machine) IsSuspended() bool {
	return m.isMember && m.member().State == Suspended && m.member().Incarnation.SameProcess(m.incarnation)
}

// Err returns the reason that the node must stop, if there is one.
func (m *Machine) Err() error { return m.err }

// Wake returns when Tick is next due.
func (m *Machine) Wake() clock.Time { return m.wake }

// Tick lets time pass.
func (m *Machine) Tick(now clock.Time) {
	m.checkIncarnation(now)
	m.review(now)
}

// Receive handles a message.
func (m *Machine) Receive(from ID, msg *Message, now clock.Time) {
	if m.err != nil {
		return
	}
	m.checkIncarnation(now)
	news := true
	switch msg.Kind {
	case Heartbeat:
		news = m.onHeartbeat(from, msg, now)
	case Ack:
		news = m.onAck(from, msg, now)
	case Announce:
		m.install(msg.View, now)
	case Doubt:
		m.onDoubt(msg, now)
	default:
		m.onVote(from, msg, now)
	}
	if news {
		m.review(now)
	}
}

// Connected says that a link to a node is up, so that it hears from us at once.
func (m *Machine) Connected(id ID, now clock.Time) {
	m.checkIncarnation(now)
	m.send(id, m.heartbeat(m.report(now), now))
	if p := m.find(id); p != nil {
		p.relinked = p.unansweredSince != 0
		p.noteProbe(now)
	}
}

// Suspect says that a node's link broke. That
// makes it silent at once, and never shortens the wait for its lease.
func (m *Machine) Suspect(id ID, now clock.Time) {
	if p := m.find(id); p != nil && id != m.state.ID {
		p.contact = 0
		p.noteProbe(now) // as if one had been lost with the link
		m.Tick(now)
	}
}

// StepAside says whether the node asks to be suspended.
func (m *Machine) StepAside(aside bool, now clock.Time) {
	m.stepsAside = aside
	m.Tick(now)
}

// NeedView asks for a new view, changed or not.
func (m *Machine) NeedView(now clock.Time) {
	if !m.needsView {
		m.needsView = true
		m.Tick(now)
	}
}

// Unsaved returns the state if it differs from what is on disk. The caller
// stores it, one at a time, and then calls Saved; after a failure it asks again.
// Meanwhile the node carries on, but casts no vote.
func (m *Machine) Unsaved() (State, bool) {
	if m.saved == m.changes {
		return State{}, false
	}
	m.saving, m.savingView = m.changes, m.state.View
	return m.state, true
}

// Dirty reports whether Unsaved has something to return.
func (m *Machine) Dirty() bool { return m.saved != m.changes }

// Saved says that the state from the last Unsaved is on disk.
func (m *Machine) Saved(now clock.Time) {
	m.checkIncarnation(now)
	m.saved = m.saving
	if m.stored != m.savingView {
		m.stored = m.savingView
		if !m.isMember {
			m.nextBeat = now // a joiner can now be admitted
		}
	}
	m.releaseVotes(now)
	m.review(now)
}

// review does what time and news call for, and sets the next wake-up.
func (m *Machine) review(now clock.Time) {
	m.noteOwnDelay(now)
	m.wake = clock.Never
	if m.state.View == nil || m.err != nil {
		return
	}
	// The proposer's own vote can install a view, which calls for another look.
	for epoch := uint64(0); epoch != m.epoch() && m.err == nil; {
		epoch = m.epoch()
		m.quorate = m.Quorate(now)
		m.recordProcess()
		m.reviewContacts(now)
		m.beat(now)
		m.noteSettled(now)
		m.propose(now)
	}
	if m.CanAgree(now) {
		m.couldAgreeAt = now
	}
	m.dispensable = m.isDispensable(now)
	m.wakeBy(m.nextBeat, now)
	m.wakeBy(m.incarnationEnd, now)
	for p := range m.lessees.All() {
		m.wakeBy(m.protected[p], now)
	}
	for p := range m.active.All() {
		m.wakeBy(m.timeoutAt(&m.peers[p], m.wellSince), now)
	}
}

func (m *Machine) wakeBy(t, now clock.Time) {
	if t > now {
		m.wake = min(m.wake, t)
	}
}

func (m *Machine) epoch() uint64 { return m.state.View.epoch() }

func (m *Machine) member() *Member { return &m.state.View.Members[m.self] }

func (m *Machine) find(id ID) *peer {
	for _, peers := range [][]peer{m.peers, m.strangers} {
		for i := range peers {
			if peers[i].id == id {
				return &peers[i]
			}
		}
	}
	return nil
}

func (m *Machine) send(to ID, msg Message) {
	msg.Epoch, msg.Stored = m.epoch(), m.stored.epoch()
	m.Sends = append(m.Sends, Envelope{to, msg})
}

func (m *Machine) sendToOthers(msg Message) {
	for i := range m.peers {
		if id := m.peers[i].id; id != m.state.ID {
			m.send(id, msg)
		}
	}
}

// announce sends the view to a node that is behind.
func (m *Machine) announce(to ID) { m.send(to, Message{Kind: Announce, View: m.state.View}) }
