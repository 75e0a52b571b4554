package ra

import (
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// request is a peer's REQUEST.
type request struct {
	seq    uint64
	tag    uint32
	from   lock.Peer
	mode   lock.Mode
	try    bool
	behind uint64
}

func (m *machine) onRequest(from lock.Peer, msg *lock.Message) {
	m.highest = max(m.highest, msg.Seq)
	r := request{seq: msg.Seq, tag: msg.Tag, from: from, mode: msg.Mode, try: msg.Try, behind: msg.Behind}
	e := m.names.find(msg.Name)
	if e == nil {
		m.reply(msg.Name, r)
		return
	}
	// A peer has one request on the wire for a name, so its newest replaces the last.
	e.deferred = slices.DeleteFunc(e.deferred, func(old request) bool { return old.from == from })
	// Answering in order lets the peer that enters next hear first.
	at := slices.IndexFunc(e.deferred, func(other request) bool { return r.seq < other.seq })
	if at < 0 {
		at = len(e.deferred)
	}
	e.deferred = slices.Insert(e.deferred, at, r)
	m.settle(e)
}

// reviewDeferred answers each deferred request that no longer has to wait.
func (m *machine) reviewDeferred(e *entry) {
	kept := e.deferred[:0]
	for _, r := range e.deferred {
		if !m.answer(e, &r) {
			kept = append(kept, r)
			e.rival, e.courtesies = r.from, courtesies
		}
	}
	e.deferred = kept
}

// answer sends REPLY or BUSY, or reports false to defer r.
func (m *machine) answer(e *entry, r *request) bool {
	held := e.queue.HeldAgainst(r.mode)
	switch {
	case held || m.goesFirst(e.queue.FirstPatient(r.mode), *r):
		if r.try || r.behind != 0 {
			m.out.Send(r.from, lock.Message{Kind: lock.Busy, Name: e.name, Seq: r.seq, Tag: r.tag, Behind: r.behind, Held: held})
			r.behind = 0
		}
		return r.try
	case m.goesFirst(e.queue.FirstTry(r.mode), *r):
		return false // even a try waits: if ours fails, the lock may be free
	}
	// Replying hands the permission over. A reader leaves us the right to read.
	e.permits[lock.Exclusive].Remove(r.from)
	if r.mode == lock.Exclusive {
		e.forget(r.from)
	}
	m.reply(e.name, *r)
	return true
}

func (m *machine) reply(name string, r request) {
	m.out.Send(r.from, lock.Message{Kind: lock.Reply, Name: name, Mode: r.mode, Seq: r.seq, Tag: r.tag, Counter: m.counter})
}

// goesFirst reports whether a local waiter, if there is one, is earlier than r.
// Equal numbers go to the lower node.
func (m *machine) goesFirst(w *lock.Waiter, r request) bool {
	return w != nil && (w.Seq < r.seq || w.Seq == r.seq && m.self < r.from)
}

// isAhead reports whether r must be served before a local waiter.
func (m *machine) isAhead(r request, w *lock.Waiter) bool {
	return r.mode.Conflicts(w.Mode) && !m.goesFirst(w, r)
}
