package node_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/testcluster"
)

// watching collects what a watcher is shown, as in "job=n1:label,n2: other=n3:".
type watching struct {
	t     *testing.T
	mu    sync.Mutex
	shown []string
}

func watch(t *testing.T, c *client.Client, filter client.Filter) *watching {
	w := &watching{t: t}
	wanted, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for l, err := range c.Watch(wanted, filter) {
			var locks []string
			for _, lock := range l.Locks {
				var holders []string
				for _, h := range lock.Holders {
					holders = append(holders, h.Host+":"+h.Label)
				}
				locks = append(locks, lock.Name+"="+strings.Join(holders, ","))
			}
			if len(l.Silent) > 0 {
				locks = append(locks, fmt.Sprint("silent", l.Silent))
			}
			if err != nil {
				locks = []string{err.Error()}
			}
			w.mu.Lock()
			w.shown = append(w.shown, strings.Join(locks, " "))
			w.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		cancel()
		done.Wait()
	})
	return w
}

func (w *watching) all() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.shown
}

func (w *watching) shows(want string) {
	w.t.Helper()
	testcluster.Eventually(w.t, fmt.Sprintf("the watcher to show %q", want), func() bool {
		shown := w.all()
		return len(shown) > 0 && shown[len(shown)-1] == want
	})
}

func TestAWatcherSeesEachHolderHoweverBrief(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		first := take(t, clients[0], client.Request{Name: "svc/a", Also: []string{"other"}, Label: "first"})
		byName, byPrefix := watch(t, clients[2], client.Filter{Name: "svc/a"}), watch(t, clients[2], client.Filter{Prefix: "svc/"})
		byName.shows("svc/a=n1:first")
		byPrefix.shows("svc/a=n1:first")
		_ = first.Unlock()
		for i := range 6 {
			byName.shows("")
			_ = take(t, clients[i%3], client.Request{Name: "svc/a", Label: fmt.Sprint(i)}).Unlock()
			want := fmt.Sprintf("svc/a=n%d:%d", i%3+1, i)
			testcluster.Eventually(t, want, func() bool { return slices.Contains(byName.all(), want) && slices.Contains(byPrefix.all(), want) })
		}
		take(t, clients[0], client.Request{Name: "svc/b", Shared: true})
		take(t, clients[1], client.Request{Name: "svc/b", Shared: true})
		byPrefix.shows("svc/b=n1:,n2:")
		byName.shows("")
	})
}

func TestAWatcherOfAFloodSeesOneHolderAtATimeAndTheLast(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		w := watch(t, clients[0], client.Filter{Name: "job"})
		w.shows("")
		var flood sync.WaitGroup
		for i, c := range clients {
			flood.Go(func() {
				for range 500 {
					_ = must(c.Acquire(ctx, client.Request{Name: "job", Shared: i == 2})).Unlock()
				}
			})
		}
		flood.Wait()
		take(t, clients[1], client.Request{Name: "job", Label: "last"})
		w.shows("job=n2:last")
		if i := slices.IndexFunc(w.all(), func(shown string) bool { return strings.Contains(shown, ",") }); i >= 0 {
			t.Errorf("it was shown %q", w.all()[i])
		}
	})
}

func TestAWatcherOutlastsChangesOfMembersAndOfItsAgent(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	w := watch(t, c.Dial(0), client.Filter{Name: "leader"})
	w.shows("")
	lead := func(i int, label string) {
		t.Helper()
		lock := take(t, c.Nodes[i].Client, client.Request{Name: "leader", Label: label})
		w.shows(fmt.Sprintf("leader=n%d:%s", i+1, label))
		_ = lock.Unlock()
	}
	c.Add()
	lead(3, "joined")
	c.Restart(1)
	lead(1, "restarted")
	c.Restart(0)
	lead(2, "watcher-restarted")
}

func TestWatchingCountsForNothingInSentAndEndsWithItsWatchers(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: 30 * time.Second})
	conn := c.Dial(0)
	_ = conn.Sync(ctx)
	sent := func() string { return fmt.Sprint(must(c.Nodes[0].Status(ctx)).Sent, must(c.Nodes[1].Status(ctx)).Sent) }
	before, goroutines := sent(), runtime.NumGoroutine()
	for i := range 200 {
		for _, err := range conn.Watch(ctx, client.Filter{Name: fmt.Sprint(i)}) {
			if err != nil {
				t.Fatal(err)
			}
			break
		}
	}
	testcluster.Eventually(t, "the watches to end", func() bool { return runtime.NumGoroutine() < goroutines+20 })
	if after := sent(); after != before {
		t.Errorf("sent went from %s to %s", before, after)
	}
}

func TestAWatcherLearnsWhatHappenedWhileALinkWasCut(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: 10 * time.Second})
	links := proxyLinks(t, c)
	w := watch(t, c.Dial(0), client.Filter{Name: "job"})
	hold := func(label string) *client.Lock {
		t.Helper()
		lock := take(t, c.Nodes[1].Client, client.Request{Name: "job", Label: label})
		w.shows("job=n2:" + label)
		return lock
	}

	lock := hold("news-is-lost")
	links.frozen.Store(true)
	_ = lock.Unlock()
	links.cut()
	links.frozen.Store(false)
	w.shows("")

	lock = hold("news-is-late")
	links.frozen.Store(true)
	_ = lock.Unlock()
	w.shows("job=n2:news-is-late silent[n2]")
	links.frozen.Store(false)
	w.shows("")
	hold("mended")
}

func TestAWatcherThatNeverReadsDoesNotKeepAFailedWatch(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{Lease: time.Minute})
	n, all := c.Nodes[0].Client, client.Filter{}
	stuck, _ := dialRaw(t, c.Sockets[0], ipc.Version)
	stuck.ask(t, call(1, `{"method":"watch"}`))
	w := watch(t, n, all)
	for i := range 4 * ipc.FirstParts {
		lock := take(t, n, client.Request{Name: "job", Label: fmt.Sprint(i)})
		w.shows(fmt.Sprint("job=n1:", i))
		_ = lock.Unlock()
	}

	// Holders under many names fill a board much sooner than the agent.
	many := client.Request{Name: "many", Shared: true}
	for i := range 100 {
		many.Also = append(many.Also, fmt.Sprint(i))
	}
	var locks []*client.Lock
	for range 900 {
		locks = append(locks, take(t, n, many))
	}
	testcluster.Eventually(t, "the watch to fail", func() bool {
		shown := w.all()
		return strings.Contains(shown[len(shown)-1], "watch fewer names")
	})
	for _, lock := range locks {
		_ = lock.Unlock()
	}
	testcluster.Eventually(t, "a new watch to work", func() bool {
		for l, err := range n.Watch(ctx, all) {
			return err == nil && len(l.Locks) == 0
		}
		return false
	})
}
