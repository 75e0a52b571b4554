package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/testcluster"
	"github.com/ralock/ralock/node"
)

// holders describes those of a listing, as in "job:n1:hold-on-failure".
func holders(l client.Listing) (described []string) {
	for _, lock := range l.Locks {
		for _, h := range lock.Holders {
			described = append(described, lock.Name+":"+h.Host+":"+h.Owner+h.Kept)
		}
	}
	return described
}

func wantHolders(t *testing.T, l client.Listing, want ...string) {
	t.Helper()
	if got := holders(l); !slices.Equal(got, want) || len(l.Silent) > 0 {
		t.Errorf("got %q and silence from %q, want %q", got, l.Silent, want)
	}
}

func TestRecordsAreListedOnceAndOutlastTheirHost(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	maker, asker := c.Nodes[2], c.Nodes[0]
	hold := must(maker.Hold(ctx, client.HoldRequest{Name: "b", Also: []string{"a"}, Owner: `the "owner"`, Label: "why", TTL: time.Hour}))
	must(maker.Hold(ctx, client.HoldRequest{Name: "pool", Limit: 2, Owner: "o"}))
	running := take(t, maker.Client, client.Request{Name: "run", HoldOnFailure: true, HoldAtLeast: time.Hour, Grace: time.Minute})
	held := []string{`a:n3:the "owner"`, `b:n3:the "owner"`, "pool:n3:o"}
	wantHolders(t, must(asker.Locks(ctx, "")), append(held, "run:n3:")...)

	if err := errors.Join(running.Finish(client.Failed), maker.Close()); err != nil {
		t.Fatal(err)
	}
	c.Await(2)
	wantHolders(t, must(asker.Locks(ctx, "")), append(held, "run:n3:hold-on-failure")...)
	if h := claims(asker.Client, "a").Holders[0]; h.Token != hold.Token || h.Label != "why" || h.Expires.Sub(hold.Expires).Abs() > time.Minute {
		t.Errorf("%+v is listed as %+v", hold, h)
	}
	if h := claims(asker.Client, "pool").Holders[0]; h.Slot == nil || h.Limit != 2 || !h.Expires.IsZero() {
		t.Errorf("a place is listed as %+v", h)
	}
	waiter := queue(t, asker.Client, client.Request{Name: "a"})
	if w := claims(asker.Client, "a").Waiters[0]; !slices.Equal(w.WaitsFor, []string{"n3"}) {
		t.Errorf("the waiter waits for %q", w.WaitsFor)
	}
	wantHolders(t, must(asker.Break(ctx, "b")), held[1])
	_ = (<-waiter).Unlock()
	if s := must(asker.Status(ctx)).Ledger; s.Holds != 2 || !s.InStep || s.Keeper == "" || s.Used <= 0 {
		t.Errorf("the status has %+v", s)
	}
}

func TestManyRecordsAreListedInPages(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	const each = 400
	var holding sync.WaitGroup
	for i := range each {
		for _, name := range []string{"a", "b/one", fmt.Sprint("b/", i), "c"} {
			holding.Go(func() {
				must(c.Nodes[0].Hold(ctx, client.HoldRequest{Name: name, Shared: true, Owner: fmt.Sprint(i), Label: strings.Repeat("l", 250)}))
			})
		}
	}
	holding.Wait()
	var l client.Listing
	for lock, err := range c.Dial(0).List(ctx, client.Filter{Prefix: "b/"}) {
		l.Locks = append(l.Locks, must(lock, err))
	}
	listed := holders(l)
	slices.Sort(listed)
	if len(listed) != 2*each || len(slices.Compact(listed)) != 2*each {
		t.Errorf("%d are listed", len(listed))
	}
	if broken := holders(must(c.Nodes[0].Break(ctx, "a"))); len(broken) != each {
		t.Errorf("%d were broken", len(broken))
	}
	wantHolders(t, must(c.Nodes[0].Locks(ctx, "a")))
}

func TestABreakChoosesAmongRecords(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	for i, owner := range []string{"ann", "bob", "cy"} {
		must(c.Nodes[i].Hold(ctx, client.HoldRequest{Name: "db", Shared: true, Owner: owner}))
	}
	reader := take(t, c.Nodes[0].Client, client.Request{Name: "db", Shared: true})
	for _, none := range []client.Selector{{Owner: "dan"}, {Owner: "ann", Host: "n2"}, {Token: 7}} {
		if _, err := c.Nodes[0].BreakHolders(ctx, "db", none); !errors.Is(err, client.ErrNoHolder) {
			t.Errorf("%+v: %v", none, err)
		}
	}
	wantHolders(t, must(c.Nodes[1].BreakHolders(ctx, "db", client.Selector{Owner: "ann"})), "db:n1:ann")
	wantHolders(t, must(c.Nodes[1].BreakHolders(ctx, "db", client.Selector{Host: "n3"})), "db:n3:cy")
	wantHolders(t, must(c.Nodes[2].Locks(ctx, "db")), "db:n1:", "db:n2:bob")
	if reader.Context().Err() != nil {
		t.Error("the reader lost its lock")
	}
}

func TestABreakTakesARunWithItsRecord(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	run := take(t, c.Nodes[0].Client, client.Request{Name: "job", HoldOnFailure: true, HoldAtLeast: time.Hour})
	wantHolders(t, must(c.Nodes[1].Break(ctx, "job")), "job:n1:")
	<-run.Context().Done()
	_ = run.Finish(client.Failed)
	take(t, c.Nodes[2].Client, client.Request{Name: "job"})
}

func TestAKeySeesAndBreaksOnlyItsOwnRecords(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	for _, name := range []string{"ci/job", "secret"} {
		must(c.Nodes[0].Hold(ctx, client.HoldRequest{Name: name, Owner: "o"}))
	}
	guest := dialKey(t, c, 0, node.ClientKey{Name: "ci", Prefix: "ci/"}, "runner", "")
	if e := guest.order(t, ipc.Call{Method: ipc.CallLocks}); !strings.Contains(e.Text, "ci/job") || strings.Contains(e.Text, "secret") {
		t.Errorf("it sees %s", e.Text)
	}
	wantEvent(t, guest.order(t, ipc.Call{Method: ipc.CallBreak, Name: "ci/job"}), ipc.Denied, "another user")
}

func TestAWatcherSeesRecordsComeAndGo(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	must(c.Nodes[1].Hold(ctx, client.HoldRequest{Name: "old", Owner: "o", Label: "1"}))
	w := watch(t, c.Dial(0), client.Filter{})
	w.shows("old=n2:1")
	must(c.Nodes[2].Hold(ctx, client.HoldRequest{Name: "new", Owner: "o", Label: "2", TTL: time.Second}))
	w.shows("new=n3:2 old=n2:1")
	w.shows("old=n2:1")
	if err := c.Nodes[0].Release(ctx, "old", "o"); err != nil {
		t.Fatal(err)
	}
	w.shows("")

	run := take(t, c.Nodes[1].Client, client.Request{Name: "job", Shared: true, Label: "3", HoldOnFailure: true})
	w.shows("job=n2:3")
	began := len(w.all())
	if err := errors.Join(run.Finish(client.Failed), c.Nodes[1].Close()); err != nil {
		t.Fatal(err)
	}
	c.Await(2)
	for _, shown := range w.all()[began:] {
		if !strings.HasPrefix(shown+" ", "job=n2:3 ") {
			t.Errorf("between the run and its record, it showed %q", shown)
		}
	}
	must(c.Nodes[2].Break(ctx, "job"))
	w.shows("")
}
