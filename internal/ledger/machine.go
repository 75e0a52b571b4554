// Package ledger is the holds that outlive their host: one table of records, of
// which every member stores a copy. In each view one active member, the keeper,
// puts changes in order. docs/ledger.md gives the rules, and why they are safe.
//
// [Machine] is one node's part, as a pure state machine. A request starts in
// call.go and goes to the keeper (keeper.go), which decides it (decide.go) in a
// batch. Every node applies that (agree.go) and stores it (disk.go). A node that
// is behind fetches what it lacks (catchup.go). Claims look at door.go before they enter.
package ledger

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Machine is one node's copy of the ledger, and its part in changing it. After
// each call that takes the time, the caller takes and empties the exported fields,
// stores [Machine.Unsaved] if [Machine.Dirty], and looks at [Machine.Wake].
type Machine struct {
	// Sends is the messages to send.
	Sends []Envelope
	// Answers is one for each submitted request that was not cancelled.
	Answers []Answer
	// Changed is the names whose door may have changed, some of them more than once.
	// It says nothing of a change in InStep.
	Changed []string
	// Replaced says that any name may have changed.
	Replaced bool

	id membership.ID

	// The copy.
	head    Head
	table   *table
	touched map[Key]*Record // what the pending batch makes of each name and owner; nil for a delete
	recent  recent
	// Ledger time was timeBase when the lease clock read timeAt.
	timeBase Time
	timeAt   clock.Time

	view  *membership.View
	early []Envelope // from a view that has not reached this node yet
	term
	calls calls
	disk  disk
}

// term is what a node knows for the length of one view.
type term struct {
	active lock.Set // empty unless this node is among them, and they are a majority
	self   lock.Peer

	hello   Message  // this node's
	heard   lock.Set // those whose Hello has come
	best    candidate
	elected bool       // best is the keeper
	held    []Envelope // from nodes that knew the keeper before this one did

	inStep   bool
	fetching *fetching // nil unless the node is catching up
	keeper   *keeper   // nil unless the node is the keeper
}

// New returns the machine of a member, with what its disk holds. It does not keep stored.
func New(id membership.ID, stored Copy, now clock.Time) *Machine {
	m := &Machine{id: id, head: stored.Head, table: newTable(), touched: map[Key]*Record{}, calls: newCalls()}
	m.table.uses = make(map[string]*use, len(stored.Records))
	for _, r := range stored.Records {
		m.table.add(r)
	}
	m.countPending(1)
	m.Changed = nil
	m.setTime(stored.Time, now)
	m.disk = disk{stored: stored.Stamp(), lazyAt: clock.Never}
	return m
}

// SetView moves to a view, unless it is the present one. Active says whether
// the view counts on this process.
func (m *Machine) SetView(view *membership.View, active bool, now clock.Time) {
	if view == m.view {
		return
	}
	m.view, m.term = view, term{}
	m.restartCalls()
	if active && view.Active().Len() >= view.Majority() {
		m.active = view.Active()
		m.self, _ = view.Find(m.id)
		m.hello = Message{Kind: Hello, Stamp: m.head.Stamp(), Time: m.Time(now)}
		m.sendToOthers(m.hello)
		m.onHello(m.self, &m.hello, now)
	}
	early := m.early
	m.early = nil
	for i := range early {
		m.receive(early[i].Peer, &early[i].Message, now)
	}
	m.advance(now)
}

// Receive handles a message.
func (m *Machine) Receive(from membership.ID, msg *Message, now clock.Time) {
	m.receive(from, msg, now)
	m.advance(now)
}

func (m *Machine) receive(from membership.ID, msg *Message, now clock.Time) {
	if m.view == nil || msg.Epoch > m.view.Epoch {
		m.keepEarly(from, msg)
		return
	}
	p, ok := m.peer(from)
	switch {
	case !ok || msg.Epoch < m.view.Epoch:
	case msg.Kind == Hello:
		m.onHello(p, msg, now)
	case !m.elected:
		m.held = append(m.held, Envelope{from, *msg})
	case m.keeper != nil:
		m.fromFollower(p, msg)
	case p == m.best.peer:
		m.fromKeeper(msg, now)
	}
}

// keepEarly keeps the messages of the newest view that is heard of. Any other is over already.
func (m *Machine) keepEarly(from membership.ID, msg *Message) {
	if len(m.early) > 0 && m.early[0].Epoch < msg.Epoch {
		m.early = nil
	}
	if len(m.early) == 0 || m.early[0].Epoch == msg.Epoch {
		m.early = append(m.early, Envelope{from, *msg})
	}
}

// Connected says that the link to a node was made, or made again.
func (m *Machine) Connected(id membership.ID, now clock.Time) {
	p, ok := m.peer(id)
	if !ok {
		return
	}
	m.send(p, m.hello)
	switch {
	case m.keeper != nil:
		m.send(p, m.progress())
	case m.elected && p == m.best.peer:
		m.fetch()
		m.accept()
		m.repeatCalls()
	}
	m.advance(now)
}

// Tick lets time pass.
func (m *Machine) Tick(now clock.Time) {
	if now >= m.disk.lazyAt {
		m.saveNow()
	}
	m.advance(now)
}

// Wake returns when Tick is next due.
func (m *Machine) Wake() clock.Time {
	if m.keeper == nil {
		return m.disk.lazyAt
	}
	return min(m.disk.lazyAt, m.keeper.wake)
}

// advance ends each event.
func (m *Machine) advance(now clock.Time) {
	m.sendCalls()
	if m.keeper != nil {
		m.keep(now)
	}
}

// InStep reports whether this node's copy is known to have every record that counts in this view.
func (m *Machine) InStep() bool { return m.inStep }

// Settled reports whether a majority of the present members is known to have
// stored the ledger, so that the members may change again.
func (m *Machine) Settled() bool { return m.view != nil && m.head.Epoch >= m.view.Since }

// Epoch returns that of the last batch that was applied, for [membership.Machine.SetLedgerEpoch].
func (m *Machine) Epoch() uint64 { return m.head.Epoch }

// Time returns the ledger time.
func (m *Machine) Time(now clock.Time) Time { return m.timeBase.Add(now.Sub(m.timeAt)) }

func (m *Machine) setTime(t Time, now clock.Time) { m.timeBase, m.timeAt = t, now }

// Status is how a copy stands.
type Status struct {
	Records, Marks, Bytes int
	Applied               uint64
	Pending, InStep       bool
	Keeper                membership.ID // or 0
	Requests              int           // this node's that await an answer
}

// Status returns how the copy stands.
func (m *Machine) Status() Status {
	s := Status{
		Records: m.table.held, Marks: m.table.marks, Bytes: m.table.bytes,
		Applied: m.head.Applied, Pending: m.head.Pending != nil, InStep: m.inStep, Requests: len(m.calls.byID),
	}
	if m.elected {
		s.Keeper = m.view.Members[m.best.peer].ID
	}
	return s
}

// peer returns the position of another node that takes part with this one.
func (m *Machine) peer(id membership.ID) (lock.Peer, bool) {
	if m.active.Empty() || id == m.id {
		return 0, false
	}
	p, ok := m.view.Find(id)
	return p, ok && m.active.Has(p)
}

func (m *Machine) send(to lock.Peer, msg Message) {
	msg.Epoch = m.view.Epoch
	m.Sends = append(m.Sends, Envelope{m.view.Members[to].ID, msg})
}

func (m *Machine) sendToOthers(msg Message) {
	for p := range m.active.All() {
		if p != m.self {
			m.send(p, msg)
		}
	}
}
