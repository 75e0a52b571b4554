package central

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/lock"
)

// cluster joins instances by wires that a test moves by hand. Peer 0
// coordinates. Every grant is checked for exclusion and for a rising token.
type cluster struct {
	t          testing.TB
	maxCounter uint32
	epoch      uint64
	nodes      []lock.Algorithm
	outs       []lock.Output
	live       [][]*lock.Waiter // each peer's holders and waiters
	up, down   [][]lock.Message // in flight to and from the coordinator, by peer
	tokens     map[string]uint64
	log        []string
}

func newCluster(t testing.TB, size int, maxCounter uint32) *cluster {
	c := &cluster{t: t, maxCounter: maxCounter, live: make([][]*lock.Waiter, size), tokens: map[string]uint64{}}
	c.newView()
	c.settle()
	c.log = nil
	return c
}

func (c *cluster) newView() {
	size := len(c.live)
	c.epoch++
	c.nodes, c.outs = make([]lock.Algorithm, size), make([]lock.Output, size)
	c.up, c.down = make([][]lock.Message, size), make([][]lock.Message, size)
	for p := range size {
		g := lock.Group{Self: lock.Peer(p), Peers: lock.FirstPeers(size), MaxCounter: c.maxCounter}
		c.nodes[p] = New(g, c.live[p], &c.outs[p])
		c.allow(p, true)
	}
}

func (c *cluster) collect(p int) {
	c.t.Helper()
	out := c.outs[p]
	c.outs[p] = lock.Output{}
	for _, e := range out.Sends {
		c.log = append(c.log, fmt.Sprintf("%d>%d %s", p, e.To, e.Kind))
		switch {
		case (p == 0) == (e.To == 0):
			c.t.Fatalf("%d sent %+v", p, e)
		case p == 0:
			c.down[e.To] = append(c.down[e.To], e.Message)
		default:
			c.up[p] = append(c.up[p], e.Message)
		}
	}
	for _, w := range out.Granted {
		c.log = append(c.log, fmt.Sprintf("%d enters", p))
		c.check(p, w)
	}
	for _, d := range out.Denied {
		c.log = append(c.log, fmt.Sprintf("%d denied held=%v", p, d.Held))
		c.forget(p, d.Waiter)
	}
}

func (c *cluster) check(p int, w *lock.Waiter) {
	c.t.Helper()
	if !w.Held || !slices.Contains(c.live[p], w) {
		c.t.Fatalf("granted %+v, which does not hold", w)
	}
	for q, waiters := range c.live {
		for _, other := range waiters {
			if other == w || other.Name != w.Name || !other.Mode.Conflicts(w.Mode) {
				continue
			}
			if other.Held {
				c.t.Fatalf("two holders: %+v and %+v", w, other)
			}
			if q == p && other.Seq < w.Seq && !other.Try {
				c.t.Fatalf("%+v passed %+v on its own node", w, other)
			}
		}
	}
	if w.Mode == lock.Exclusive {
		token := lock.Token(c.epoch, w.Counter)
		if token <= c.tokens[w.Name] || w.Counter > c.maxCounter {
			c.t.Fatalf("token %d after %d", token, c.tokens[w.Name])
		}
		c.tokens[w.Name] = token
	}
}

func (c *cluster) forget(p int, w *lock.Waiter) {
	c.live[p] = slices.DeleteFunc(c.live[p], func(other *lock.Waiter) bool { return other == w })
}

func (c *cluster) acquire(p int, w lock.Waiter) *lock.Waiter {
	c.live[p] = append(c.live[p], &w)
	c.nodes[p].Acquire(&w, w.Seq)
	c.collect(p)
	return &w
}

func (c *cluster) release(p int, w *lock.Waiter) {
	c.forget(p, w)
	c.nodes[p].Release(w)
	c.collect(p)
}

func (c *cluster) allow(p int, open bool) { c.nodes[p].Allow(open); c.collect(p) }

// cut loses what is in flight between p and the coordinator.
func (c *cluster) cut(p int) { c.up[p], c.down[p] = nil, nil }

func (c *cluster) reconnected(p int) {
	c.nodes[0].Reconnected(lock.Peer(p))
	c.collect(0)
	c.nodes[p].Reconnected(0)
	c.collect(p)
}

func (c *cluster) deliver(wire *[]lock.Message, from, to int) bool {
	if len(*wire) == 0 {
		return false
	}
	m := (*wire)[0]
	*wire = (*wire)[1:]
	c.nodes[to].Receive(lock.Peer(from), m)
	c.collect(to)
	return true
}

func (c *cluster) deliverUp(p int) bool   { return c.deliver(&c.up[p], p, 0) }
func (c *cluster) deliverDown(p int) bool { return c.deliver(&c.down[p], 0, p) }

// flush delivers all that p has sent.
func (c *cluster) flush(p int) {
	for c.deliverUp(p) {
	}
}

func (c *cluster) settle() {
	for moved := true; moved; {
		moved = false
		for p := range c.nodes {
			for c.deliverUp(p) || c.deliverDown(p) {
				moved = true
			}
		}
	}
}

// expect settles, and compares all that happened since the last call.
func (c *cluster) expect(want string) {
	c.t.Helper()
	c.settle()
	if got := strings.Join(c.log, ", "); got != want {
		c.t.Fatalf("\n got %s\nwant %s", got, want)
	}
	c.log = nil
}

func (c *cluster) expectNoState() {
	c.t.Helper()
	for p, algorithm := range c.nodes {
		n, coordinator := algorithm.(*node), c.nodes[0].(*node).coordinator
		if len(n.waiters)+len(n.asking)+len(n.kept)+len(coordinator.lines)+len(coordinator.clients[p].requests) > 0 {
			c.t.Fatalf("peer %d left state behind: %+v, lines %v", p, n, coordinator.lines)
		}
	}
}
