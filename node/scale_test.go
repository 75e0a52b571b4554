package node_test

import (
	"flag"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/testcluster"
)

var full = flag.Bool("full", false, "run the tests of scale at full size, ten times the default")

func scaled(n int) int {
	if *full {
		return n
	}
	return n / 10
}

// inParallel does n pieces of work on 64 goroutines.
func inParallel(n int, work func(i int)) {
	var all sync.WaitGroup
	for worker := range 64 {
		all.Go(func() {
			for i := worker; i < n; i += 64 {
				work(i)
			}
		})
	}
	all.Wait()
}

func holdMany(c *client.Client, n int) []*client.Lock {
	locks := make([]*client.Lock, n)
	inParallel(n, func(i int) { locks[i] = must(c.Lock(ctx, "held-"+strconv.Itoa(i))) })
	return locks
}

// queueMany returns once n waiters are in line on each client.
func queueMany(t testing.TB, clients []*client.Client, n int) *sync.WaitGroup {
	var served sync.WaitGroup
	for _, c := range clients {
		for range n {
			served.Go(func() {
				if err := must(c.Lock(ctx, "crowd")).Unlock(); err != nil {
					t.Error(err)
				}
			})
		}
		testcluster.Eventually(t, "the crowd", func() bool { return must(c.Status(ctx)).Waiting == n })
	}
	return &served
}

func TestAViewChangeUnderLoadCostsNobodyALease(t *testing.T) {
	for _, algorithm := range []string{"ra", "central"} {
		t.Run(algorithm, func(t *testing.T) {
			c := testcluster.Start(t, 3, testcluster.Options{Algorithm: algorithm})
			one, two := c.Dial(1), c.Dial(2)
			locks := append(holdMany(one, scaled(100_000)), must(two.Lock(ctx, "crowd")))
			served := queueMany(t, []*client.Client{one, two}, scaled(5_000))
			c.Add()
			c.Await(4)
			c.Restart(0)
			c.Await(4)
			if listed := must(two.Locks(ctx, "")); len(listed.Locks) != len(locks) {
				t.Errorf("%d of %d locks are listed; silent: %v", len(listed.Locks), len(locks), listed.Silent)
			}
			for _, lock := range locks {
				if err := lock.Unlock(); err != nil {
					t.Fatal(err)
				}
			}
			served.Wait()
		})
	}
}

func TestMemoryLevelsOffAsNamesPassThrough(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	pass := func(prefix string, n int) (heap int64) {
		inParallel(n, func(i int) { _ = must(c.Nodes[i%3].Lock(ctx, prefix+strconv.Itoa(i))).Unlock() })
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	names := scaled(1_000_000) / 3
	before, after := pass("early", names), pass("late", 2*names)
	t.Logf("three nodes' heap: %d KiB, then %d KiB", before>>10, after>>10)
	if after-before > 3<<20 {
		t.Error("memory grows with the number of names")
	}
}

func TestPastTheLimitOnClaimsComesARefusal(t *testing.T) {
	n := testcluster.Start(t, 1, testcluster.Options{Lease: time.Minute}).Nodes[0]
	locks := make([]*client.Lock, core.MaxLocks)
	for i := range locks {
		locks[i] = must(n.RLock(ctx, "many"))
	}
	if _, err := n.RLock(ctx, "many"); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
	for _, lock := range locks {
		_ = lock.Unlock()
	}
	take(t, n.Client, client.Request{Name: "many"})
}

// BenchmarkScale shows whether the time for one operation grows with the load.
func BenchmarkScale(b *testing.B) {
	c := testcluster.Start(b, 3, testcluster.Options{})
	clients := []*client.Client{c.Dial(0), c.Dial(1)}
	for _, n := range []int{10_000, 100_000} {
		b.Run("held/"+strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				for _, lock := range holdMany(clients[0], n) {
					_ = lock.Unlock()
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/lock")
		})
	}
	for _, n := range []int{1_000, 10_000} {
		b.Run("waiters/"+strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				holder := must(clients[0].Lock(ctx, "crowd"))
				served := queueMany(b, clients, n/2)
				_ = holder.Unlock()
				served.Wait()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/lock")
		})
	}
}
