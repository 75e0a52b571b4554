// Package central is the centralized lock algorithm: a node sends REQUEST to
// the coordinator, gets GRANT, and later sends RELEASE. That is three messages
// an entry at any size, and none for the coordinator's own waiters.
//
// The coordinator keeps nothing from one view to the next. Each node opens the
// view with a report of what it holds and waits for, and nothing is decided
// until all reports are in. The same report repairs a lost connection.
package central

import "github.com/ralock/ralock/internal/lock"

// New makes one node's instance for a view, and sends its first report.
func New(g lock.Group, carried []*lock.Waiter, out *lock.Output) lock.Algorithm {
	n := &node{out: out, waiters: make(map[uint64]*lock.Waiter, len(carried))}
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
		kept:          map[uint64]uint32{},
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
