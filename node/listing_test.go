package node_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/testcluster"
)

func listed(t *testing.T, c *client.Client, filter client.Filter) (names []string) {
	t.Helper()
	for lock, err := range c.List(ctx, filter) {
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, lock.Name)
	}
	return names
}

func TestAListingShowsLabelsSlotsEndsAndEachNameOfASet(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		take(t, clients[0], client.Request{Name: "db/b", Also: []string{"db/a", "web"}, Label: `"10.0.0.1" é`})
		take(t, clients[1], client.Request{Name: "pool", Limit: 2})
		_ = take(t, clients[1], client.Request{Name: "cron", HoldAtLeast: time.Hour}).Unlock()
		_ = clients[1].Sync(ctx)

		if names := fmt.Sprint(listed(t, clients[2], client.Filter{Prefix: "db/"})); names != "[db/a db/b]" {
			t.Errorf("the prefix lists %s", names)
		}
		if h := claims(clients[2], "web").Holders[0]; h.Label != `"10.0.0.1" é` || h.Slot != nil || !h.Expires.IsZero() {
			t.Errorf("the set's holder is %+v", h)
		}
		if h := claims(clients[2], "pool").Holders[0]; h.Slot == nil || *h.Slot > 1 {
			t.Errorf("the semaphore's holder is %+v", h)
		}
		if left := time.Until(claims(clients[2], "cron").Holders[0].Expires); left < 50*time.Minute || left > 61*time.Minute {
			t.Errorf("the hold ends in %v", left)
		}
	})
}

func call(id uint64, text string) ipc.Command { return ipc.Command{Op: ipc.OpCall, ID: id, Text: text} }

// holdLong takes locks whose names are 1,000 bytes, in sets.
func holdLong(t *testing.T, c *client.Client, prefix string, sets int) {
	for set := range sets {
		var names []string
		for i := range 100 {
			names = append(names, fmt.Sprintf("%02d-%03d-%s%s", i, set, prefix, strings.Repeat("é", 495)))
		}
		take(t, c, client.Request{Name: names[0], Also: names[1:]})
	}
}

func heapInUse() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}

func TestALongListingIsWholeInEitherFormAtAnyPace(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{Lease: 30 * time.Second})
	holdLong(t, c.Nodes[0].Client, "a", 15)
	holdLong(t, c.Nodes[1].Client, "b", 15)
	take(t, c.Nodes[0].Client, client.Request{Name: "line"})
	queue(t, c.Dial(1), client.Request{Name: "line"})
	queue(t, c.Dial(2), client.Request{Name: "line"})

	var streamed []client.LockInfo
	for lock, err := range c.Dial(2).List(ctx, client.Filter{}) {
		if err != nil {
			t.Fatal(err)
		}
		streamed = append(streamed, lock)
		if len(streamed)%700 == 0 {
			time.Sleep(250 * time.Millisecond) // the agent lets go of its pages
		}
	}
	raw, _ := dialRaw(t, c.Sockets[2], ipc.Version1)
	e := raw.ask(t, call(1, `{"method":"locks"}`))
	time.Sleep(250 * time.Millisecond)
	text := []byte(e.Text)
	for e.Kind == ipc.Part {
		if err := raw.frames.Read(&e); err != nil {
			t.Fatal(err)
		}
		text = append(text, e.Text...)
	}
	var whole client.Listing
	if err := json.Unmarshal(text, &whole); err != nil || whole.Silent == nil || len(whole.Locks) != 3001 || len(streamed) != 3001 {
		t.Fatalf("%d and %d locks: %v", len(whole.Locks), len(streamed), err)
	}
	for i, lock := range whole.Locks {
		for _, claims := range [][]client.Claim{lock.Holders, lock.Waiters, streamed[i].Holders, streamed[i].Waiters} {
			for j := range claims {
				claims[j].Age = 0
			}
		}
		if !reflect.DeepEqual(lock, streamed[i]) || i > 0 && lock.Name <= streamed[i-1].Name {
			t.Fatalf("lock %d is %+v and %+v", i, lock, streamed[i])
		}
	}
	if w := streamed[3000].Waiters; fmt.Sprint(w[0].WaitsFor, w[1].WaitsFor) != "[n1] [n2]" {
		t.Errorf("the waiters are %+v", w)
	}
}

func TestClientsThatNeverReadCostLittleAndHoldUpNobody(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: 30 * time.Second})
	holdLong(t, c.Nodes[0].Client, "a", 30)
	before := heapInUse()
	for range 40 {
		raw, _ := dialRaw(t, c.Sockets[1], ipc.Version)
		for id := range uint64(30) {
			c := call(id+1, []string{`{"method":"locks"}`, `{"method":"list"}`, `{"method":"watch"}`}[id%3])
			_ = frame.Write(raw, &c)
		}
	}
	if names := listed(t, c.Dial(1), client.Filter{}); len(names) != 3000 {
		t.Errorf("%d locks are listed", len(names))
	}
	// The answers come to 3,600 MB.
	if grown := heapInUse() - before; grown > 100<<20 {
		t.Errorf("memory grew by %d MiB", grown>>20)
	}
}

func TestCallsAreBounded(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{Lease: 30 * time.Second})
	raw, _ := dialRaw(t, c.Sockets[0], ipc.Version)
	if e := raw.ask(t, call(1, `{"method":"locks"}`+strings.Repeat(" ", ipc.MaxCall))); e.Kind != ipc.Refused {
		t.Errorf("a long call got %+v", e)
	}
	watches := 0
	for range 5 {
		raw, _ := dialRaw(t, c.Sockets[0], ipc.Version)
		for id := uint64(1); id < 3000 && raw.ask(t, call(id, `{"method":"watch"}`)).Kind == ipc.Part; id++ {
			watches++
		}
	}
	if watches != 8192+2 {
		t.Errorf("%d calls are under way", watches)
	}
	if _, err := c.Dial(0).Status(ctx); err != nil {
		t.Errorf("a modest client got %v", err)
	}
}

func TestAClientAtTheBoundIsRefusedAndOthersAreNot(t *testing.T) {
	for bound, test := range map[string]struct{ nameSize, inSet, want int }{
		"MiB of names":        {ipc.MaxName, 128, core.MaxBytes / ipc.MaxName},
		"holders and waiters": {8, 256, core.MaxLocks},
	} {
		t.Run(bound, func(t *testing.T) {
			c := testcluster.Start(t, 1, testcluster.Options{Lease: time.Minute})
			greedy, held := c.Dial(0), 0
			var err error
			for err == nil && held <= test.want {
				names := make([]string, test.inSet)
				for i := range names {
					names[i] = fmt.Sprintf("%0*d", test.nameSize, held+i)
				}
				_, err = greedy.Acquire(ctx, client.Request{Name: names[0], Also: names[1:]})
				if err == nil {
					held += len(names)
				}
			}
			if held != test.want || err == nil || !strings.Contains(err.Error(), bound) {
				t.Fatalf("after %d names: %v", held, err)
			}
			take(t, c.Dial(0), client.Request{Name: "modest"})
		})
	}
}

func TestALargeListingFollowsChangesSinceTheLast(t *testing.T) {
	n := testcluster.Start(t, 1, testcluster.Options{Lease: 30 * time.Second}).Nodes[0]
	held := map[string]*client.Lock{}
	for round := range 3 {
		for i := range 9000 {
			name := fmt.Sprint(i)
			if lock := held[name]; lock != nil && i%3 == round {
				_ = lock.Unlock()
				delete(held, name)
			} else if lock == nil && i%5 != round {
				held[name] = take(t, n.Client, client.Request{Name: name})
			}
		}
		if names := listed(t, n.Client, client.Filter{}); !slices.Equal(names, slices.Sorted(maps.Keys(held))) {
			t.Fatalf("round %d lists %d names of %d", round, len(names), len(held))
		}
	}
}
