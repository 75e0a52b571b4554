package ra

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/lock"
)

const (
	A lock.Peer = iota
	B
	C

	X = lock.Exclusive
	S = lock.Shared
)

// cluster is sites that share one name, with messages delivered by hand. It
// fails the test on an overlap or a token that does not rise.
type cluster struct {
	t        *testing.T
	sites    []lock.Algorithm
	outs     []*lock.Output
	inFlight []flight
	waiters  []*lock.Waiter
	denied   []*lock.Waiter
	token    uint32
	story    []string
}

type flight struct {
	from lock.Peer
	lock.Envelope
}

func newCluster(t *testing.T, size int) *cluster { return newLimitedCluster(t, size, lock.MaxCounter) }

func newLimitedCluster(t *testing.T, size int, maxCounter uint32) *cluster {
	c := &cluster{t: t}
	for p := range size {
		out := &lock.Output{}
		site := New(lock.Group{Self: lock.Peer(p), Peers: lock.FirstPeers(size), MaxCounter: maxCounter}, nil, out)
		site.Allow(true)
		c.sites, c.outs = append(c.sites, site), append(c.outs, out)
	}
	return c
}

func (c *cluster) ask(p lock.Peer, mode lock.Mode) *lock.Waiter {
	return c.acquire(p, &lock.Waiter{Mode: mode}, 0)
}

func (c *cluster) try(p lock.Peer, mode lock.Mode) *lock.Waiter {
	return c.acquire(p, &lock.Waiter{Mode: mode, Try: true}, 0)
}

// hold gets a lock, and with it every peer's permission.
func (c *cluster) hold(p lock.Peer, mode lock.Mode) *lock.Waiter {
	c.t.Helper()
	w := c.ask(p, mode)
	c.settle()
	c.wantHolders(w)
	return w
}

func (c *cluster) acquire(p lock.Peer, w *lock.Waiter, floor uint64) *lock.Waiter {
	w.Name, w.Owner = "name", p
	c.waiters = append(c.waiters, w)
	c.sites[p].Acquire(w, floor)
	c.collect(p)
	return w
}

func (c *cluster) release(w *lock.Waiter) {
	p := w.Owner.(lock.Peer)
	c.story = append(c.story, fmt.Sprintf("site %d is done", p+1))
	c.sites[p].Release(w)
	c.collect(p)
}

func (c *cluster) collect(p lock.Peer) {
	c.t.Helper()
	out := c.outs[p]
	for _, e := range out.Sends {
		c.inFlight = append(c.inFlight, flight{p, e})
		c.story = append(c.story, fmt.Sprintf("site %d sends %s(%d) to site %d", p+1, strings.ToUpper(e.Kind.String()), e.Seq, e.To+1))
	}
	for _, w := range out.Granted {
		c.story = append(c.story, fmt.Sprintf("site %d enters", p+1))
		for _, other := range c.waiters {
			if other != w && other.Held && other.Mode.Conflicts(w.Mode) {
				c.t.Fatalf("two holders:\n%s", strings.Join(c.story, "\n"))
			}
		}
		if w.Mode == X {
			if w.Counter <= c.token {
				c.t.Fatalf("token %d follows %d", w.Counter, c.token)
			}
			c.token = w.Counter
		}
	}
	for _, d := range out.Denied {
		c.denied = append(c.denied, d.Waiter)
	}
	*out = lock.Output{}
}

// take removes the first message of a kind between two sites from the network.
func (c *cluster) take(from, to lock.Peer, kind lock.Kind) flight {
	c.t.Helper()
	i := slices.IndexFunc(c.inFlight, func(f flight) bool { return f.from == from && f.To == to && f.Kind == kind })
	if i < 0 {
		c.t.Fatalf("site %d has sent site %d no %v:\n%s", from+1, to+1, kind, strings.Join(c.story, "\n"))
	}
	f := c.inFlight[i]
	c.inFlight = slices.Delete(c.inFlight, i, i+1)
	return f
}

func (c *cluster) receive(f flight) {
	c.t.Helper()
	c.sites[f.To].Receive(f.from, f.Message)
	c.collect(f.To)
}

func (c *cluster) deliver(from, to lock.Peer, kind lock.Kind) {
	c.t.Helper()
	c.receive(c.take(from, to, kind))
}

// settle delivers everything, in order.
func (c *cluster) settle() {
	c.t.Helper()
	for len(c.inFlight) > 0 {
		f := c.inFlight[0]
		c.inFlight = c.inFlight[1:]
		c.receive(f)
		if len(c.story) > 1000 {
			c.t.Fatal("the messages never end")
		}
	}
}

func (c *cluster) wantHolders(want ...*lock.Waiter) {
	c.t.Helper()
	for i, w := range c.waiters {
		if w.Held != slices.Contains(want, w) {
			c.t.Fatalf("request %d: held is %v:\n%s", i+1, w.Held, strings.Join(c.story, "\n"))
		}
	}
}

func (c *cluster) wantDenied(want ...*lock.Waiter) {
	c.t.Helper()
	if !slices.Equal(c.denied, want) {
		c.t.Fatalf("%d tries were denied, and not the %d expected:\n%s", len(c.denied), len(want), strings.Join(c.story, "\n"))
	}
}

// wantTurns checks that the waiters enter one at a time, in this order.
func (c *cluster) wantTurns(order ...*lock.Waiter) {
	c.t.Helper()
	for _, w := range order {
		c.settle()
		c.wantHolders(w)
		c.release(w)
	}
}
