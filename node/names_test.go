package node_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster"
)

func TestSetsOfNamesInOppositeOrdersDoNotDeadlock(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		var tokens [3]atomic.Uint64
		var inside [3]atomic.Bool
		var all sync.WaitGroup
		for i, set := range [][]int{{0, 1}, {1, 0}, {2, 1}, {0, 2}, {2, 1, 0}, {1}} {
			all.Go(func() {
				r := client.Request{Name: strconv.Itoa(set[0])}
				for _, name := range set { // the first again, which is no mistake
					r.Also = append(r.Also, strconv.Itoa(name))
				}
				for range 30 {
					lock := must(clients[i%3].Acquire(ctx, r))
					for _, name := range set {
						if last := tokens[name].Swap(lock.Token()); inside[name].Swap(true) || last >= lock.Token() {
							t.Errorf("%d has two holders, or token %d after %d", name, lock.Token(), last)
						}
					}
					for _, name := range set {
						inside[name].Store(false)
					}
					_ = lock.Unlock()
				}
			})
		}
		all.Wait()
	})
}

func TestASetIsTakenWholeOrNotAtAll(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		holder := take(t, clients[0], client.Request{Name: "b", Shared: true})
		set := client.Request{Name: "c", Also: []string{"a", "b"}}

		try := set
		try.Try = true
		_, err := clients[1].Acquire(ctx, try)
		wantError(t, err, client.ErrBusy)
		if !strings.Contains(err.Error(), `"b"`) {
			t.Errorf("%v does not name the lock that is held", err)
		}
		short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err = clients[1].Acquire(short, set)
		wantError(t, err, client.ErrBusy, context.DeadlineExceeded)
		cancelled, cancel := context.WithCancel(ctx)
		time.AfterFunc(20*time.Millisecond, cancel)
		_, err = clients[1].Acquire(cancelled, set)
		wantError(t, err, context.Canceled)
		_ = take(t, clients[2], client.Request{Name: "a", Also: []string{"c"}}).Unlock()

		shared := set
		shared.Shared = true
		_ = take(t, clients[1], shared).Unlock()
		waiter := queue(t, clients[1], set)
		_ = holder.Unlock()
		defer (<-waiter).Unlock()
		for _, name := range []string{"a", "b", "c"} {
			_, err := clients[2].TryLock(ctx, name)
			wantError(t, err, client.ErrBusy)
		}
	})
}

func TestTheLimitsOfASet(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{}).Dial(0)
	names := func(count, size int) (also []string) {
		for i := range count {
			also = append(also, fmt.Sprintf("%0*d", size, i))
		}
		return also
	}
	for want, r := range map[string]client.Request{
		"the limit is 256": {Name: "a", Also: names(256, 3)},
		"bytes in all":     {Name: "a", Also: names(255, 1024)},
		"one name":         {Name: "a", Also: []string{"b"}, Limit: 2},
		"is empty":         {Name: "a", Also: []string{""}},
		"label has 257":    {Name: "a", Label: strings.Repeat("x", 257)},
		"control":          {Name: "a", Label: "\x1b[2J"},
	} {
		if _, err := c.Acquire(ctx, r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	take(t, c, client.Request{Name: "a", Also: names(255, 3)})
	take(t, c, client.Request{Name: "b", Also: names(192, 1024)})
}

func TestEachPlaceOfASemaphoreHasItsOwnSlot(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		const limit = 5
		var holders [limit]*client.Lock
		for i := range limit {
			lock := must(clients[i%3].Semaphore(ctx, "rigs", limit))
			defer lock.Unlock()
			slot, ok := lock.Slot()
			if !ok || holders[slot] != nil || lock.Token() != 0 {
				t.Fatalf("holder %d has slot %d (%v) and token %d", i, slot, ok, lock.Token())
			}
			holders[slot] = lock
		}
		_, err := clients[0].Acquire(ctx, client.Request{Name: "rigs", Limit: limit, Try: true})
		wantError(t, err, client.ErrBusy)
		waiter := queue(t, clients[1], client.Request{Name: "rigs", Limit: limit})
		_ = holders[3].Unlock()
		next := <-waiter
		defer next.Unlock()
		if slot, _ := next.Slot(); slot != 3 {
			t.Errorf("the waiter has slot %d", slot)
		}

		if _, ok := take(t, clients[0], client.Request{Name: "plain"}).Slot(); ok {
			t.Error("a plain lock has a slot")
		}
		for _, bad := range []int{-1, 0, 1025} {
			if _, err := clients[0].Semaphore(ctx, "rigs", bad); err == nil || !strings.Contains(err.Error(), "from 1 to 1024") {
				t.Errorf("a limit of %d: %v", bad, err)
			}
		}
	})
}
