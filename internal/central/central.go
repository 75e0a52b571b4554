// Package central is the centralized lock algorithm: a node sends REQUEST to
// the coordinator, gets GRANT, and later sends RELEASE. That is three messages
// an entry at any size, and none for the coordinator's own waiters.
//
// The coordinator keeps nothing from one view to the next. Each node opens the
// view with a report of what it holds and waits for, and nothing is decided
// until all reports are in. The same report repairs a lost connection.
package central

import (
	"cmp"

	"github.com/ralock/ralock/internal/lock"
)

// key names one of a node's waiters.
type key struct {
	seq uint64
	tag uint32
}

func keyOf(w *lock.Waiter) key  { return key{w.Seq, w.Tag} }
func keyIn(m *lock.Message) key { return key{m.Seq, m.Tag} }

func (k key) compare(o key) int { return cmp.Or(cmp.Compare(k.seq, o.seq), cmp.Compare(k.tag, o.tag)) }

// New makes one node's instance for a view, and sends its first report.
func New(g lock.Group, carried []*lock.Waiter, out *lock.Output) lock.Algorithm {
	n := &node{out: out, waiters: make(map[key]*lock.Waiter, len(carried))}
	n.Restart(g, carried)
	return n
}

func (n *node) Restart(g lock.Group, carried []*lock.Waiter) {
	former := n.coordinator
	clear(n.waiters)
	*n = node{
		out:           n.out,
		coordinatorAt: g.Coordinator,
		waiters:       n.waiters,
		asking:        map[string]int{},
		kept:          map[key]uint32{},
	}
	if g.Self == n.coordinatorAt {
		n.coordinator = newCoordinator(g, func(to lock.Peer, m lock.Message) {
			if to == g.Self {
				n.answered(m)
			} else {
				n.out.Send(to, m)
			}
		})
		if former != nil {
			n.coordinator.takeMemory(former)
		}
	}
	for _, w := range carried {
		n.add(w)
	}
	n.report(carried)
}
