package ra

import (
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// advanceHead asks for the permissions that the first waiter lacks, or lets it
// enter. It reports whether the waiter entered.
func (m *machine) advanceHead(e *entry) bool {
	head := e.queue.Head()
	if head == nil {
		e.onWire = question{}
		return false
	}
	// A peer that is ahead must be asked again. Otherwise a stream of local
	// readers would keep its writer out for ever.
	for _, r := range e.deferred {
		if m.isAhead(r, head) {
			e.forget(r.from)
		}
	}
	if lacking := m.others.Minus(e.permits[head.Mode]); !lacking.Empty() {
		m.ask(e, head, lacking)
		return false
	}
	if !m.open || e.queue.HeldAgainst(head.Mode) {
		return false
	}
	if head.Mode == lock.Exclusive {
		if m.counter >= m.maxCounter {
			return false
		}
		m.counter++
		head.Counter = m.counter
	}
	e.queue.Enter(head)
	m.out.Granted = append(m.out.Granted, head)
	m.denyTries(e, head.Mode, true)
	return true
}

// ask sends the head's REQUEST to each of the peers that owes it no answer.
func (m *machine) ask(e *entry, head *lock.Waiter, peers lock.Set) {
	// A shared try can stand behind a reader that would wait for ever. The
	// reader then asks as a try, and what it hears decides the try.
	q := question{seq: head.Seq, try: head.Try || e.queue.FirstTry(lock.Exclusive) != nil}
	if e.onWire != q {
		e.onWire, e.asked = q, lock.Set{}
	}
	for p := range peers.Minus(e.asked).All() {
		e.asked.Add(p)
		m.out.Send(p, lock.Message{Kind: lock.Request, Name: e.name, Seq: q.seq, Mode: head.Mode, Try: q.try, Stays: q.try && !head.Try})
	}
}

// onAnswer handles a REPLY or a BUSY, which counts only for the request that it names.
func (m *machine) onAnswer(from lock.Peer, msg *lock.Message) {
	m.counter = max(m.counter, msg.Counter)
	e := m.names.find(msg.Name)
	if e == nil {
		return
	}
	head := e.queue.Head()
	if head == nil || head.Seq != msg.Seq {
		return
	}
	switch {
	case msg.Kind == lock.Reply:
		e.asked.Remove(from)
		e.permits[lock.Shared].Add(from)
		e.permits[head.Mode].Add(from)
		// The peer would not have replied if it still wanted to go first.
		e.deferred = slices.DeleteFunc(e.deferred, func(r request) bool { return r.from == from && m.isAhead(r, head) })
	case head.Try:
		m.deny(e, head, msg.Held)
	default:
		m.denyTries(e, lock.Exclusive, msg.Held)
	}
	m.settle(e)
}

// denyTries fails the waiting tries that conflict with mode.
func (m *machine) denyTries(e *entry, mode lock.Mode, held bool) {
	for w := e.queue.FirstTry(mode); w != nil; w = e.queue.FirstTry(mode) {
		m.deny(e, w, held)
	}
}

func (m *machine) deny(e *entry, w *lock.Waiter, held bool) {
	e.queue.Remove(w)
	m.out.Denied = append(m.out.Denied, lock.Denial{Waiter: w, Held: held})
}
