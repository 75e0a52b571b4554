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
	e.onWire = question{}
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
	m.denyTries(e, head.Mode)
	return true
}

// denyTries turns down the tries that conflict with a new holder.
func (m *machine) denyTries(e *entry, mode lock.Mode) {
	for try := e.queue.FirstTry(mode); try != nil; try = e.queue.FirstTry(mode) {
		m.deny(e, try, true)
	}
}

// ask sends the head's REQUEST to each of the peers that owes it no answer.
func (m *machine) ask(e *entry, head *lock.Waiter, peers lock.Set) {
	// A shared try can stand behind a reader that would wait for ever. The
	// reader then asks on the try's behalf too.
	q := question{seq: head.Seq, tag: head.Tag}
	if try := e.queue.FirstTry(lock.Exclusive); try != nil && !head.Try {
		q.behind = try.Seq
	}
	if e.onWire != q {
		e.onWire, e.asked = q, lock.Set{}
	}
	for p := range peers.Minus(e.asked).All() {
		e.asked.Add(p)
		m.out.Send(p, lock.Message{Kind: lock.Request, Name: e.name, Seq: q.seq, Tag: q.tag, Mode: head.Mode, Try: head.Try, Behind: q.behind})
	}
}

// onAnswer handles a REPLY or a BUSY, which counts only for the request that it names.
func (m *machine) onAnswer(from lock.Peer, msg *lock.Message) {
	m.counter = max(m.counter, msg.Counter)
	e := m.names.find(msg.Name)
	if e == nil { // the peer has just noted a use that is over
		m.out.Unused = append(m.out.Unused, msg.Name)
		return
	}
	head := e.queue.Head()
	if head == nil || head.Seq != msg.Seq || head.Tag != msg.Tag {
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
	case msg.Behind != 0 && msg.Behind == e.onWire.behind:
		m.deny(e, e.queue.FirstTry(lock.Exclusive), msg.Held)
	}
	m.settle(e)
}

func (m *machine) deny(e *entry, w *lock.Waiter, held bool) {
	e.queue.Remove(w)
	m.out.Denied = append(m.out.Denied, lock.Denial{Waiter: w, Held: held})
}

// courtesies is how many more times a tight loop asks a rival that has gone quiet.
const courtesies = 8

// makeWay keeps a tight loop from hogging a contested lock. With every
// permission in hand it would never block, and could enter thousands of times
// while a rival's next REQUEST was still on its way. So it asks the rival again.
func (e *entry) makeWay(now uint64) {
	const tightLoop = 1000 // microseconds
	if now == 0 || now-e.askedAt > tightLoop {
		e.courtesies = 0
	} else if e.courtesies > 0 && e.permits[lock.Exclusive].Has(e.rival) {
		e.courtesies--
		e.forget(e.rival)
	}
	e.askedAt = now
}
