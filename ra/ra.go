// Package ra is the Ricart-Agrawala algorithm (1981) as a pure state machine,
// for any number of names, with readers and writers, tries and fencing tokens.
//
// A node numbers each request above any that it has seen, sends REQUEST to its
// peers, and enters once all have sent REPLY. A peer that goes first defers
// its REPLY until it is done. A REPLY stays good until this node replies to
// that peer in turn (Carvalho and Roucairol, 1983), so locking a name again
// costs no message.
//
// It does no I/O, so any program can drive it: make one [Algorithm] on each node with
// [New], and after each call deliver what it has left in its [Output]. The set of
// nodes is fixed, and all must answer; package node adds what it takes to survive
// failures.
package ra

import (
	"iter"
	"time"

	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// machine implements lock.Permissive. requester.go is the side that asks, and
// responder.go the side that answers. adopt.go takes over locks from other nodes.
type machine struct {
	self       lock.Peer
	others     lock.Set
	maxCounter uint32
	out        *lock.Output

	open    bool
	highest uint64 // sequence number, seen or used, over all names
	counter uint32 // fencing counter, seen or used, over all names
	names   table
	copies  map[uint32]*adoption // by tag, those that some peer has yet to note
}

// New returns a node's state. When the group changes, make a new one on every node,
// with the node's holders and waiters carried over in order of Seq. It starts with no
// permissions, which is all the recovery that the algorithm needs.
//
// The fencing counter starts again from 0. For tokens that keep rising, number the
// groups, and put that number above the counter.
func New(g Group, carried []*Waiter, out *Output) Algorithm {
	m := &machine{out: out, names: newTable(len(carried), out)}
	m.Restart(g, carried)
	return m
}

func (m *machine) Restart(g lock.Group, carried []*lock.Waiter) {
	*m = machine{self: g.Self, others: g.Peers, maxCounter: g.MaxCounter, out: m.out, names: m.names}
	m.others.Remove(g.Self)
	m.names.blank()
	for _, w := range carried {
		m.highest = max(m.highest, w.Seq)
		m.names.use(w.Name).queue.Add(w)
		if w.Unconfirmed {
			m.announce(w)
		}
	}
	m.names.dropBlanks()
	m.settleAll()
}

func (m *machine) Acquire(w *lock.Waiter, floor uint64) {
	e := m.names.use(w.Name)
	if w.Tag == 0 {
		m.highest = max(m.highest+1, floor)
		w.Seq = m.highest
		e.makeWay(floor)
		m.enqueue(e, w)
	} else {
		m.highest = max(m.highest, floor)
		w.Seq = floor
		later := e.queue.TakeBack(func(other *lock.Waiter) bool { return other.Seq > w.Seq })
		m.enqueue(e, w)
		for _, other := range later {
			m.enqueue(e, other)
		}
	}
	m.settle(e)
}

// enqueue puts w at the back of the line, unless it is a try that would wait.
func (m *machine) enqueue(e *entry, w *lock.Waiter) {
	if held := e.queue.HeldAgainst(w.Mode); w.Try && (held || e.queue.FirstPatient(w.Mode) != nil) {
		m.out.Denied = append(m.out.Denied, lock.Denial{Waiter: w, Held: held})
	} else {
		e.queue.Add(w)
	}
}

func (m *machine) Release(w *lock.Waiter) {
	if w.Unconfirmed {
		delete(m.copies, w.Tag)
	}
	e := m.names.find(w.Name)
	e.queue.Remove(w)
	m.settle(e)
}

func (m *machine) Receive(from lock.Peer, msg lock.Message) {
	switch msg.Kind {
	case lock.Request:
		m.onRequest(from, &msg)
	case lock.Reply, lock.Busy:
		m.onAnswer(from, &msg)
	case lock.Holding:
		m.onHolding(from, &msg)
	case lock.Noted:
		m.onNoted(from, &msg)
	}
}

func (m *machine) Reconnected(p lock.Peer) {
	m.announceAgain(p)
	for e := range m.names.busy.All() {
		if e.asked.Has(p) {
			e.asked.Remove(p)
			m.settle(e)
		}
	}
}

func (m *machine) Allow(open bool) {
	m.open = open
	if open {
		m.settleAll()
	}
}

func (m *machine) Awaits(name string) (peers lock.Set) {
	if e := m.names.find(name); e != nil && e.queue.Head() != nil {
		peers = m.others.Minus(e.permits[e.queue.Head().Mode])
	}
	return peers
}

func (m *machine) Counter() uint32 { return m.counter }

func (m *machine) Uses() iter.Seq2[string, lock.Mode] {
	return func(yield func(string, lock.Mode) bool) {
		for _, entries := range []*list.List[entry]{&m.names.busy, &m.names.idle} {
			for e := range entries.All() {
				if !yield(e.name, e.strongestUse()) {
					return
				}
			}
		}
	}
}

func (m *machine) InUse(name string) bool { return m.names.find(name) != nil }

func (m *machine) Age(now time.Duration) { m.names.age(now) }

// settle does all that a name's state allows. Every event ends here, so no
// rule depends on which event came last.
func (m *machine) settle(e *entry) {
	m.reviewDeferred(e)
	for m.advanceHead(e) {
		m.reviewDeferred(e)
	}
	if e.queue.Idle() {
		m.names.retire(e)
	}
}

func (m *machine) settleAll() {
	for e := range m.names.busy.All() {
		m.settle(e)
	}
}
