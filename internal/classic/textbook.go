package classic

import "github.com/ralock/ralock/internal/lock"

// variant selects a form of Ricart-Agrawala. The zero variant is the textbook's.
type variant struct {
	broadcast    bool // a REQUEST is one message
	timed        bool // silence for a round trip means yes, and deferring is said aloud
	modulo       bool // sequence numbers are kept modulo 2N
	writersFirst bool // a waiting reader yields to any writer
}

func (v variant) new(h Host) Node { return &textbook{Host: h, variant: v} }

type state uint8

const (
	idle state = iota
	waiting
	holding
)

// textbook is Ricart-Agrawala (1981) with no clock floor and no kept permissions.
type textbook struct {
	Host
	variant
	state     state
	own       Message // this node's REQUEST
	highest   uint64
	pending   lock.Set // the nodes that owe a REPLY
	deferred  lock.Set // the nodes that are owed one
	listening bool     // for objections, in the timed form
}

func (t *textbook) Request(mode lock.Mode) uint64 {
	t.highest++
	if t.modulo {
		t.highest %= 2 * uint64(t.Size())
	}
	t.state = waiting
	t.own = Message{Kind: Request, Mode: mode, Seq: t.highest}
	if t.broadcast {
		t.Broadcast(t.own)
	} else {
		sendAll(t, t.own)
	}
	if t.timed {
		t.listening = true
		t.After(2*t.MaxDelay(), func() {
			t.listening = false
			t.tryEnter()
		})
	} else {
		t.pending = others(t)
	}
	t.tryEnter()
	return t.own.Seq
}

func (t *textbook) Release() {
	for p := range t.deferred.All() {
		t.Send(p, Message{Kind: Reply})
	}
	t.state = idle
	t.deferred = lock.Set{}
}

func (t *textbook) Receive(from lock.Peer, m Message) {
	switch m.Kind {
	case Request:
		t.onRequest(from, m)
	case Deferred:
		t.pending.Add(from)
	case Reply:
		t.pending.Remove(from)
		t.tryEnter()
	}
}

func (t *textbook) onRequest(from lock.Peer, m Message) {
	if t.less(t.highest, m.Seq) {
		t.highest = m.Seq
	}
	if t.goesBefore(from, m) {
		t.deferred.Add(from)
		if t.timed {
			t.Send(from, Message{Kind: Deferred})
		}
		return
	}
	if !t.timed {
		t.Send(from, Message{Kind: Reply})
	}
	// A reader that yields can no longer count on that writer's earlier REPLY.
	if t.writersFirst && t.state == waiting && t.own.Mode == lock.Shared && m.Mode == lock.Exclusive && !t.pending.Has(from) {
		t.pending.Add(from)
		t.Send(from, t.own)
	}
}

// goesBefore reports whether another node's request has to wait for this node.
func (t *textbook) goesBefore(from lock.Peer, m Message) bool {
	switch {
	case t.state == idle || !t.own.Mode.Conflicts(m.Mode):
		return false
	case t.state == holding:
		return true
	case t.writersFirst && t.own.Mode != m.Mode:
		return t.own.Mode == lock.Exclusive
	}
	return t.less(t.own.Seq, m.Seq) || t.own.Seq == m.Seq && t.Self() < from
}

func (t *textbook) less(a, b uint64) bool {
	if !t.modulo {
		return a < b
	}
	n := uint64(t.Size())
	ahead := (b + 2*n - a) % (2 * n)
	return 0 < ahead && ahead < n
}

func (t *textbook) tryEnter() {
	if t.state == waiting && !t.listening && t.pending.Empty() {
		t.state = holding
		t.Enter()
	}
}
