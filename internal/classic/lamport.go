package classic

import "github.com/ralock/ralock/internal/lock"

// lamport is Lamport's algorithm (1978). Every node keeps a copy of the queue,
// and enters when it is first in its own copy and all have confirmed its request.
type lamport struct {
	Host
	clock   uint64
	queue   []uint64 // each node's request, or 0
	waiting bool
	pending lock.Set
}

func newLamport(h Host) Node { return &lamport{Host: h, queue: make([]uint64, h.Size())} }

func (l *lamport) Request(lock.Mode) uint64 {
	l.clock++
	l.queue[l.Self()] = l.clock
	l.waiting = true
	l.pending = others(l)
	sendAll(l, Message{Kind: Request, Seq: l.clock})
	l.tryEnter()
	return l.clock
}

func (l *lamport) Release() {
	l.queue[l.Self()] = 0
	sendAll(l, Message{Kind: Release})
}

func (l *lamport) Receive(from lock.Peer, m Message) {
	switch m.Kind {
	case Request:
		l.clock = max(l.clock, m.Seq)
		l.queue[from] = m.Seq
		l.Send(from, Message{Kind: Reply})
	case Reply:
		l.pending.Remove(from)
	case Release:
		l.queue[from] = 0
	}
	l.tryEnter()
}

func (l *lamport) tryEnter() {
	if !l.waiting || !l.pending.Empty() {
		return
	}
	own := l.queue[l.Self()]
	for p, seq := range l.queue {
		if seq != 0 && (seq < own || seq == own && lock.Peer(p) < l.Self()) {
			return
		}
	}
	l.waiting = false
	l.Enter()
}
