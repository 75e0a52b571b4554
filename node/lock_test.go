package node_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster"
)

var ctx = context.Background()

// everyWay runs a test with each algorithm, on embedded nodes and through sockets.
func everyWay(t *testing.T, test func(t *testing.T, c *testcluster.Cluster, clients []*client.Client)) {
	for _, algorithm := range []string{"ra", "central"} {
		for _, way := range []string{"embedded", "socket"} {
			t.Run(algorithm+"/"+way, func(t *testing.T) {
				c := testcluster.Start(t, 3, testcluster.Options{Algorithm: algorithm})
				var clients []*client.Client
				for i, n := range c.Nodes {
					if clients = append(clients, n.Client); way == "socket" {
						clients[i] = c.Dial(i)
					}
				}
				test(t, c, clients)
			})
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// take acquires a lock that is released with the test, if not before.
func take(t *testing.T, c *client.Client, r client.Request) *client.Lock {
	t.Helper()
	wait, cancel := context.WithTimeout(ctx, testcluster.Patience)
	defer cancel()
	lock, err := c.Acquire(wait, r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Unlock() })
	return lock
}

// queue starts a wait, and returns once the cluster lists it.
func queue(t *testing.T, c *client.Client, r client.Request) <-chan *client.Lock {
	t.Helper()
	before := len(claims(c, r.Name).Waiters)
	got := make(chan *client.Lock, 1)
	go func() {
		lock, _ := c.Acquire(ctx, r)
		got <- lock
	}()
	testcluster.Eventually(t, "a waiter", func() bool { return len(claims(c, r.Name).Waiters) > before })
	return got
}

func claims(c *client.Client, name string) client.LockInfo {
	return append(must(c.Locks(ctx, name)).Locks, client.LockInfo{})[0]
}

func wantError(t *testing.T, err error, kinds ...error) {
	t.Helper()
	for _, kind := range []error{client.ErrBusy, client.ErrUnavailable, client.ErrLost, client.ErrClosed, context.DeadlineExceeded, context.Canceled} {
		if errors.Is(err, kind) != slices.Contains(kinds, kind) {
			t.Fatalf("got the error %q, want %q", fmt.Sprint(err), kinds)
		}
	}
}

func TestAThousandGoroutinesOnOneClientTakeTurns(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		// Separate loads and stores lose updates unless the lock works.
		var total, token atomic.Uint64
		var all sync.WaitGroup
		for i := range 1200 {
			all.Go(func() {
				lock := must(clients[max(0, i/100-9)].Lock(ctx, "counter"))
				seen := total.Load()
				if last := token.Swap(lock.Token()); last >= lock.Token() {
					t.Errorf("token %d follows %d", lock.Token(), last)
				}
				time.Sleep(time.Microsecond)
				total.Store(seen + 1)
				if err := lock.Unlock(); err != nil {
					t.Error(err)
				}
			})
		}
		if all.Wait(); total.Load() != 1200 {
			t.Errorf("the total is %d", total.Load())
		}
	})
}

func TestReadersShareAndAWriterHoldsBackLaterOnes(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		read := client.Request{Name: "table", Shared: true}
		first, second := take(t, clients[0], read), take(t, clients[1], read)
		writer := queue(t, clients[2], client.Request{Name: "table"})
		testcluster.Eventually(t, "the writer to hold readers back", func() bool {
			lock, err := clients[0].Acquire(ctx, client.Request{Name: "table", Shared: true, Try: true})
			if err == nil {
				_ = lock.Unlock()
			}
			return errors.Is(err, client.ErrBusy)
		})
		later := queue(t, clients[0], read)
		if l := claims(clients[1], "table"); len(l.Holders) != 2 || l.Waiters[0].Host != "n3" || !slices.Equal(l.Waiters[0].WaitsFor, []string{"n1", "n2"}) {
			t.Errorf("listed as %+v", l)
		}
		_, _ = first.Unlock(), second.Unlock()
		_ = (<-writer).Unlock()
		_ = (<-later).Unlock()
	})
}

func TestOfSimultaneousTriesExactlyOneWins(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		for round := range 30 {
			limit, won := round%3, make(chan *client.Lock, 9)
			var all sync.WaitGroup
			for i := range cap(won) {
				all.Go(func() {
					if lock, err := clients[i%3].Acquire(ctx, client.Request{Name: fmt.Sprint(round), Try: true, Limit: limit}); err == nil {
						won <- lock
					} else if !errors.Is(err, client.ErrBusy) {
						t.Error(err)
					}
				})
			}
			if all.Wait(); len(won) != max(1, limit) {
				t.Errorf("%d tries won with a limit of %d", len(won), limit)
			}
			for range len(won) {
				_ = (<-won).Unlock()
			}
		}
	})
}

func TestAWaitThatEndsSaysWhyAndLeavesNothing(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		holder := take(t, clients[0], client.Request{Name: "held"})
		short, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_, err := clients[1].Lock(short, "held")
		wantError(t, err, client.ErrBusy, context.DeadlineExceeded)

		cancelled, cancel := context.WithCancel(ctx)
		time.AfterFunc(20*time.Millisecond, cancel)
		_, err = clients[1].Lock(cancelled, "held")
		wantError(t, err, context.Canceled)

		_ = holder.Unlock()
		testcluster.Eventually(t, "no claims", func() bool { return len(must(clients[2].Locks(ctx, "")).Locks) == 0 })
		if !errors.Is(holder.Unlock(), client.ErrReleased) || holder.Context().Err() == nil {
			t.Error("a released lock still looks held")
		}
	})
}

func TestASemaphoreAdmitsItsLimitInTurn(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		two := client.Request{Name: "restart", Limit: 2}
		first, second := take(t, clients[0], two), take(t, clients[1], two)
		third := queue(t, clients[2], two)
		_, err := clients[0].TryLock(ctx, "restart")
		wantError(t, err, client.ErrBusy)
		if l := claims(clients[0], "restart"); len(l.Holders) != 2 || first.Token() != 0 {
			t.Errorf("listed as %+v", l)
		}
		_ = first.Unlock()
		_, _ = (<-third).Unlock(), second.Unlock()
		take(t, clients[0], client.Request{Name: "restart"})
	})
}

func TestHoldsOutlastTheWork(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		for _, test := range []struct {
			request client.Request
			outcome client.Outcome
			kept    string
		}{
			{client.Request{Name: "cron", HoldAtLeast: time.Hour}, client.Done, "hold-at-least"},
			{client.Request{Name: "unstarted", HoldAtLeast: time.Hour}, client.Unused, ""},
			{client.Request{Name: "bad", HoldOnFailure: true}, client.Failed, "hold-on-failure"},
			{client.Request{Name: "good", HoldOnFailure: true}, client.Done, ""},
		} {
			name := test.request.Name
			_, _ = take(t, clients[0], test.request).Finish(test.outcome), clients[0].Sync(ctx)
			if kept := append(claims(clients[1], name).Holders, client.Claim{})[0].Kept; kept != test.kept {
				t.Errorf("%s is kept as %q, not %q", name, kept, test.kept)
			}
			must(clients[2].Break(ctx, name))
			take(t, clients[1], client.Request{Name: name})
		}

		began := time.Now()
		_ = take(t, clients[0], client.Request{Name: "brief", HoldAtLeast: 200 * time.Millisecond}).Unlock()
		if take(t, clients[1], client.Request{Name: "brief"}); time.Since(began) < 200*time.Millisecond {
			t.Error("the hold ended early")
		}
	})
}

func TestBreakTellsTheHolderAndWaitsForIt(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		holder := take(t, clients[0], client.Request{Name: "stuck"})
		next := queue(t, clients[1], client.Request{Name: "stuck"})
		if broken := must(clients[2].Break(ctx, "stuck")).Locks; len(broken) != 1 || broken[0].Holders[0].Token != holder.Token() {
			t.Fatalf("broke %+v", broken)
		}
		<-holder.Context().Done()
		wantError(t, context.Cause(holder.Context()), client.ErrLost)
		select {
		case <-next:
			if time.Now().Before(holder.Deadline()) {
				t.Fatal("the next holder entered while the last was cleaning up")
			}
			return
		case <-time.After(50 * time.Millisecond):
		}
		wantError(t, holder.Unlock(), client.ErrLost)
		if lock := <-next; lock.Token() <= holder.Token() || lock.Unlock() != nil {
			t.Error("the next holder did not get the lock whole")
		}
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	n := testcluster.Start(t, 1, testcluster.Options{}).Nodes[0]
	for want, r := range map[string]client.Request{
		"empty": {}, "1025 bytes": {Name: strings.Repeat("x", 1025)}, "control": {Name: "a\x00"}, "UTF-8": {Name: "\xff"},
		"limit": {Name: "a", Limit: -1}, "both": {Name: "a", Limit: 1, Shared: true}, "hold": {Name: "a", HoldAtLeast: -1},
	} {
		if _, err := n.Acquire(ctx, r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", r, err)
		}
	}
	take(t, n.Client, client.Request{Name: strings.Repeat("é", 512), Limit: 1024})
}

func TestLockingAgainAllocatesLittle(t *testing.T) {
	n := testcluster.Start(t, 3, testcluster.Options{}).Nodes[0]
	if allocations := testing.AllocsPerRun(2000, func() { _ = must(n.Lock(ctx, "again")).Unlock() }); allocations > 2 {
		t.Errorf("%v allocations a lock", allocations)
	}
}
