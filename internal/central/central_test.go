package central

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/ralock/ralock/internal/lock"
)

var (
	write    = lock.Waiter{Name: "a"}
	read     = lock.Waiter{Name: "a", Mode: lock.Shared}
	tryWrite = lock.Waiter{Name: "a", Try: true}
	tryRead  = lock.Waiter{Name: "a", Mode: lock.Shared, Try: true}
)

func TestAnEntryCostsThreeMessagesOrNone(t *testing.T) {
	c := newCluster(t, 3, 100)
	remote := c.acquire(1, write)
	c.expect("1>0 request, 0>1 grant, 1 enters")
	local := c.acquire(0, write)
	c.expect("")
	c.release(1, remote)
	c.expect("1>0 release, 0 enters")
	c.release(0, local)
	c.expect("")
	c.expectNoState()
	if got := []uint32{c.nodes[0].Counter(), c.nodes[1].Counter(), c.nodes[2].Counter()}; !slices.Equal(got, []uint32{2, 1, 0}) {
		t.Fatalf("counters %v", got)
	}
}

func TestRequestsAreServedByArrival(t *testing.T) {
	c := newCluster(t, 3, 100)
	holder := c.acquire(0, write)
	c.acquire(2, lock.Waiter{Name: "a", Seq: 900})
	c.expect("0 enters, 2>0 request")
	c.acquire(1, write)
	c.expect("1>0 request")
	if got := c.nodes[1].Awaits("a"); got != lock.FirstPeers(1) {
		t.Fatalf("awaits %v", got)
	}
	c.release(0, holder)
	c.expect("0>2 grant, 2 enters")
	if got := c.nodes[2].Awaits("a"); !got.Empty() {
		t.Fatalf("a holder awaits %v", got)
	}
}

func TestTriesAmongReaders(t *testing.T) {
	c := newCluster(t, 3, 100)
	c.acquire(0, read)
	c.acquire(1, tryRead)
	c.expect("0 enters, 1>0 request, 0>1 grant, 1 enters")
	c.acquire(1, tryWrite)
	c.expect("1>0 request, 0>1 busy, 1 denied held=true")
	writer := c.acquire(2, write)
	c.expect("2>0 request")
	c.acquire(0, tryRead)
	c.acquire(0, read)
	c.expect("0 denied held=false")
	c.release(2, writer)
	c.expect("2>0 release, 0 enters")
}

func TestNewViewWaitsForEveryReportAndKeepsTheOrder(t *testing.T) {
	c := newCluster(t, 3, 100)
	holder := c.acquire(2, write)
	c.settle()
	second := c.acquire(0, lock.Waiter{Name: "a", Seq: 20})
	first := c.acquire(2, lock.Waiter{Name: "a", Seq: 10})
	c.newView()
	c.log = nil
	c.acquire(1, write) // the lowest number, but new
	c.acquire(0, lock.Waiter{Name: "free"})
	c.flush(1)
	if got := c.nodes[0].Awaits("free"); got.Len() != 1 || !got.Has(2) || len(c.log) != 1 {
		t.Fatalf("before the last report: awaits %v, log %v", got, c.log)
	}
	c.expect("1>0 request, 0 enters")
	c.release(2, holder)
	c.expect("2>0 release, 0>2 grant, 2 enters")
	c.release(2, first)
	c.expect("2>0 release, 0 enters")
	c.release(0, second)
	c.expect("0>1 grant, 1 enters")
}

func TestReportRepairsLostGrantAndRelease(t *testing.T) {
	c := newCluster(t, 2, 100)
	w := c.acquire(1, write)
	c.flush(1)
	c.cut(1)
	c.reconnected(1)
	c.expect("1>0 request, 0>1 grant, 1>0 report, 1>0 request, 1>0 reported, 0>1 grant, 1 enters")
	c.acquire(0, write)
	c.release(1, w)
	c.cut(1)
	c.reconnected(1)
	c.expect("1>0 release, 1>0 report, 1>0 reported, 0 enters")
}

func TestReportWithAHoleIsNotBelieved(t *testing.T) {
	c := newCluster(t, 2, 100)
	c.acquire(1, write)
	c.settle()
	c.acquire(0, write)
	c.reconnected(1)
	c.up[1] = slices.Delete(c.up[1], 1, 2)
	c.expect("1>0 request, 0>1 grant, 1 enters, 1>0 report, 1>0 holding, 1>0 reported")
}

func TestRepeatOfADeniedTryIsGivenBack(t *testing.T) {
	c := newCluster(t, 2, 100)
	holder := c.acquire(0, write)
	c.acquire(1, tryWrite)
	c.flush(1)
	c.release(0, holder)
	c.reconnected(1)
	c.log = nil
	c.expect("0>1 grant, 1 denied held=true, 1>0 release")
	c.expectNoState()
}

func TestShutDoorKeepsTheGrantAndServesPeers(t *testing.T) {
	c := newCluster(t, 2, 100)
	c.allow(0, false)
	w := c.acquire(0, write)
	c.acquire(1, lock.Waiter{Name: "b"})
	c.expect("1>0 request, 0>1 grant, 1 enters")
	if w.Held {
		t.Fatal("holds behind a shut door")
	}
	c.allow(0, true)
	c.expect("0 enters")
}

func TestExclusiveGrantsWaitAtTheLastCounter(t *testing.T) {
	c := newCluster(t, 1, 1)
	c.release(0, c.acquire(0, write))
	c.expect("0 enters")
	stuck := c.acquire(0, tryWrite)
	c.acquire(0, tryRead)
	c.acquire(0, tryWrite)
	c.acquire(0, lock.Waiter{Name: "b"})
	c.expect("")
	c.release(0, stuck)
	c.expect("0 enters, 0 denied held=true")
	c.newView()
	c.expect("0 enters")
}

func TestSerialsWrap(t *testing.T) {
	c := newCluster(t, 2, 100)
	c.nodes[1].(*node).serial = 1<<32 - 1
	c.nodes[0].(*node).coordinator.clients[1].serial = 1<<32 - 1
	c.release(1, c.acquire(1, write))
	c.acquire(1, write)
	c.settle()
	if !c.live[1][0].Held {
		t.Fatal(c.log)
	}
}

// chaos mixes requests, cancels, lost connections and views, then lets
// everyone finish.
func chaos(t *testing.T, seed uint64) []string {
	rng := rand.New(rand.NewPCG(seed, 0))
	size := 1 + rng.IntN(4)
	c := newCluster(t, size, 5+rng.Uint32N(60))
	remade := make([]bool, size) // and not yet told
	for range 500 {
		p := rng.IntN(size)
		switch roll := rng.IntN(100); {
		case roll < 15:
			c.acquire(p, lock.Waiter{
				Name: strconv.Itoa(rng.IntN(3)), Mode: lock.Mode(rng.IntN(2)),
				Try: rng.IntN(3) == 0, Seq: rng.Uint64N(100),
			})
		case roll < 30 && len(c.live[p]) > 0:
			c.release(p, c.live[p][rng.IntN(1+rng.IntN(len(c.live[p])))])
		case roll < 65:
			for range 1 + rng.IntN(5) {
				c.deliverUp(p)
			}
		case roll < 88:
			c.deliverDown(p)
		case roll < 91 && p > 0:
			// What was sent last may have gone out on the new connection.
			lost := rng.IntN(len(c.up[p]) + 1)
			c.up[p], c.down[p], remade[p] = c.up[p][lost:], nil, true
		case roll < 96 && remade[p]:
			c.reconnected(p)
			remade[p] = false
		case roll >= 96 && roll < 99:
			c.allow(p, rng.IntN(3) > 0)
		case roll == 99:
			c.newView()
		}
	}
	for p := range size {
		c.allow(p, true)
		if remade[p] {
			c.reconnected(p)
		}
	}
	for c.settle(); len(slices.Concat(c.live...)) > 0; c.settle() {
		moved := false
		for p := range size {
			if i := slices.IndexFunc(c.live[p], func(w *lock.Waiter) bool { return w.Held }); i >= 0 {
				c.release(p, c.live[p][i])
				moved = true
			}
		}
		if !moved && c.nodes[0].Counter() < c.maxCounter {
			t.Fatal("waiters are stuck")
		} else if !moved {
			c.newView()
		}
	}
	c.expectNoState()
	return c.log
}

func TestSeededFaults(t *testing.T) {
	for seed := range uint64(1000) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			if !slices.Equal(chaos(t, seed), chaos(t, seed)) {
				t.Fatal("one seed gave two runs")
			}
		})
	}
}

// turn returns a function that serves the first of depth waiters of a remote
// node, spread over names, and queues it again.
func turn(depth, names int) func() {
	var outs [2]lock.Output
	var nodes [2]lock.Algorithm
	for p := range nodes {
		nodes[p] = New(lock.Group{Self: lock.Peer(p), Peers: lock.FirstPeers(2), MaxCounter: 1<<32 - 1}, nil, &outs[p])
		nodes[p].Allow(true)
	}
	waiters := make([]lock.Waiter, depth)
	for i := range waiters {
		waiters[i].Name = strconv.Itoa(i % names)
		nodes[1].Acquire(&waiters[i], 0)
	}
	next := 0
	return func() {
		for _, p := range []lock.Peer{1, 0} {
			for _, e := range outs[p].Sends {
				nodes[e.To].Receive(p, e.Message)
			}
			outs[p].Sends, outs[p].Granted = outs[p].Sends[:0], outs[p].Granted[:0]
		}
		w := &waiters[next%depth]
		if next++; !w.Held {
			panic("served out of turn")
		}
		nodes[1].Release(w)
		nodes[1].Acquire(w, 0)
	}
}

func BenchmarkEntry(b *testing.B) {
	for _, size := range [][2]int{{1, 1}, {10_000, 1}, {100_000, 100_000}} {
		b.Run(strconv.Itoa(size[0])+"waiters/"+strconv.Itoa(size[1])+"names", func(b *testing.B) {
			step := turn(size[0], size[1])
			step()
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
