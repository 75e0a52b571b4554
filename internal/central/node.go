package central

import (
	"iter"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// node speaks for one peer's waiters. The line itself is at the coordinator.
type node struct {
	out           *lock.Output
	coordinatorAt lock.Peer
	coordinator   *coordinator // nil unless this node is the coordinator

	waiters map[key]*lock.Waiter // holders too
	asking  map[string]int       // how many of a name's waiters have no grant
	kept    map[key]uint32       // the counters of grants that found the door shut
	open    bool

	seq     uint64 // the highest used
	counter uint32 // the highest seen
	serial  uint32 // of the next message to the coordinator
}

func (n *node) Acquire(w *lock.Waiter, floor uint64) {
	w.Seq = floor
	if w.Tag == 0 {
		w.Seq = max(floor, n.seq+1)
	}
	n.add(w)
	n.send(describe(w))
}

func (n *node) Adopt(w *lock.Waiter) {
	w.Held, w.Unconfirmed = true, true
	n.add(w)
	n.send(describe(w))
}

func (n *node) Release(w *lock.Waiter) {
	if n.waiters[keyOf(w)] == w {
		n.remove(w)
		n.send(lock.Message{Kind: lock.Release, Seq: w.Seq, Tag: w.Tag, Name: w.Name})
	}
}

func (n *node) Receive(from lock.Peer, m lock.Message) {
	switch {
	case n.coordinator != nil:
		n.coordinator.receive(from, m)
	case from == n.coordinatorAt:
		n.answered(m)
	}
}

func (n *node) Reconnected(p lock.Peer) {
	if p == n.coordinatorAt && n.coordinator == nil {
		n.report(slices.SortedFunc(maps.Values(n.waiters), func(a, b *lock.Waiter) int { return keyOf(a).compare(keyOf(b)) }))
	}
}

func (n *node) Allow(open bool) {
	n.open = open
	if !open || len(n.kept) == 0 {
		return
	}
	for _, k := range slices.SortedFunc(maps.Keys(n.kept), key.compare) {
		n.enter(n.waiters[k], n.kept[k])
	}
	clear(n.kept)
}

func (n *node) Awaits(name string) (peers lock.Set) {
	switch {
	case n.asking[name] == 0:
	case n.coordinator != nil:
		peers = n.coordinator.awaits(name)
		peers.Remove(n.coordinatorAt)
	default:
		peers.Add(n.coordinatorAt)
	}
	return peers
}

func (n *node) Counter() uint32 {
	if n.coordinator != nil {
		return n.coordinator.counter
	}
	return n.counter
}

func (n *node) Held(p lock.Peer) iter.Seq2[string, lock.Mode] {
	if n.coordinator == nil || n.coordinator.unreported.Has(p) {
		return nil
	}
	return func(yield func(string, lock.Mode) bool) {
		for _, r := range n.coordinator.clients[p].requests {
			if r.Held && !yield(r.Name, r.Mode) {
				return
			}
		}
	}
}

// answered handles the coordinator's Grant, Busy or Noted.
func (n *node) answered(m lock.Message) {
	w := n.waiters[keyIn(&m)]
	if m.Kind == lock.Grant {
		n.counter = max(n.counter, m.Counter)
	}
	switch {
	case w == nil && m.Kind == lock.Grant:
		// A report can repeat a try whose Busy is still on its way, and the
		// repeat can win. Nobody else would ever give that grant back.
		n.send(lock.Message{Kind: lock.Release, Seq: m.Seq, Tag: m.Tag, Name: m.Name})
	case w != nil && m.Kind == lock.Noted && w.Unconfirmed:
		n.out.Adopted = append(n.out.Adopted, w)
	case w == nil || n.granted(w):
	case m.Kind == lock.Busy:
		n.remove(w)
		n.out.Denied = append(n.out.Denied, lock.Denial{Waiter: w, Held: m.Held})
	case m.Kind == lock.Grant:
		n.stopAsking(w.Name)
		if n.open {
			n.enter(w, m.Counter)
		} else {
			n.kept[keyOf(w)] = m.Counter
		}
	}
}

func (n *node) enter(w *lock.Waiter, counter uint32) {
	w.Held = true
	if w.Mode == lock.Exclusive {
		w.Counter = counter
	}
	n.out.Granted = append(n.out.Granted, w)
}

func (n *node) granted(w *lock.Waiter) bool {
	_, kept := n.kept[keyOf(w)]
	return w.Held || kept
}

func (n *node) add(w *lock.Waiter) {
	n.seq = max(n.seq, w.Seq)
	n.waiters[keyOf(w)] = w
	if !w.Held {
		n.asking[w.Name]++
	}
}

func (n *node) remove(w *lock.Waiter) {
	if !n.granted(w) {
		n.stopAsking(w.Name)
	}
	w.Held = false
	delete(n.waiters, keyOf(w))
	delete(n.kept, keyOf(w))
}

func (n *node) stopAsking(name string) {
	if left := n.asking[name] - 1; left > 0 {
		n.asking[name] = left
	} else {
		delete(n.asking, name)
	}
}

// report tells the coordinator everything that this node holds or waits for,
// which is given in order of Seq.
func (n *node) report(waiters []*lock.Waiter) {
	if n.coordinator == nil {
		n.out.Sends = slices.Grow(n.out.Sends, len(waiters)+2)
	}
	n.send(lock.Message{Kind: lock.Report})
	for _, held := range []bool{true, false} {
		for _, w := range waiters {
			if w.Held == held {
				n.send(describe(w))
			}
		}
	}
	n.send(lock.Message{Kind: lock.Reported})
}

// send numbers each message in its Counter, so that the coordinator sees a gap.
func (n *node) send(m lock.Message) {
	m.Counter = n.serial
	n.serial++
	if n.coordinator != nil {
		n.coordinator.receive(n.coordinatorAt, m)
	} else {
		n.out.Send(n.coordinatorAt, m)
	}
}

func describe(w *lock.Waiter) lock.Message {
	if w.Held {
		return lock.Message{Kind: lock.Holding, Held: w.Unconfirmed, Mode: w.Mode, Seq: w.Seq, Tag: w.Tag, Name: w.Name}
	}
	return lock.Message{Kind: lock.Request, Mode: w.Mode, Try: w.Try, Seq: w.Seq, Tag: w.Tag, Name: w.Name}
}
