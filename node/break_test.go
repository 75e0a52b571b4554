package node_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/testcluster"
)

func TestBreakTakesOnlyTheHoldersThatMatch(t *testing.T) {
	everyWay(t, func(t *testing.T, _ *testcluster.Cluster, clients []*client.Client) {
		failed := take(t, clients[0], client.Request{Name: "rollout", Limit: 2})
		healthy := take(t, clients[1], client.Request{Name: "rollout", Limit: 2})
		job := take(t, clients[1], client.Request{Name: "job"})
		for _, which := range []client.Selector{{Host: "n3"}, {Host: "nowhere"}, {Token: job.Token() + 1}, {Token: job.Token(), Host: "n1"}} {
			_, err := clients[2].BreakHolders(ctx, "job", which)
			wantError(t, err, client.ErrNoHolder)
		}
		if kept := claims(clients[2], "job").Holders[0].Kept; kept != "" {
			t.Fatalf("the lock is %s", kept)
		}
		must(clients[2].BreakHolders(ctx, "job", client.Selector{Token: job.Token()}))
		must(clients[2].BreakHolders(ctx, "rollout", client.Selector{Host: "n1"}))
		<-job.Context().Done()
		<-failed.Context().Done()
		if err := healthy.Unlock(); err != nil {
			t.Error(err)
		}
	})
}

func TestBreakSparesWhoeverEntersWhileItIsOnItsWay(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{Lease: 30 * time.Second})
	links := proxyLinks(t, c)
	first := take(t, c.Nodes[1].Client, client.Request{Name: "job", Shared: true})
	second := take(t, c.Nodes[1].Client, client.Request{Name: "stuck"})
	links.lag.Store(int64(300 * time.Millisecond))

	raw, _ := dialRaw(t, c.Sockets[0], ipc.Version)
	command := call(1, `{"method":"break","name":"job"}`)
	_ = frame.Write(raw, &command)
	raw.ask(t, call(2, `{"method":"sync"}`)) // the break has been asked
	time.Sleep(50 * time.Millisecond)
	next := make(chan *client.Lock, 1)
	go func() { next <- must(c.Nodes[1].RLock(ctx, "job")) }()
	_ = first.Unlock()
	innocent := <-next
	var result ipc.Event
	if err := raw.frames.Read(&result); err != nil || innocent.Unlock() != nil {
		t.Errorf("the next holder was broken: %+v, %v", result, err)
	}

	must(c.Nodes[0].Break(ctx, "stuck"))
	wantError(t, second.Unlock(), client.ErrLost)
}

// Memory that is allocated stands in for work, which a busy machine cannot time.
func TestBreakingACrowdCostsInProportionToIt(t *testing.T) {
	n := testcluster.Start(t, 1, testcluster.Options{Lease: time.Minute}).Nodes[0]
	crowd := make([]*client.Lock, 40_000)
	for i := range crowd {
		crowd[i] = must(n.RLock(ctx, "crowd"))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(n.Break(ctx, "crowd"))
	runtime.ReadMemStats(&after)
	for _, lock := range crowd {
		wantError(t, lock.Unlock(), client.ErrLost)
	}
	if each := (after.TotalAlloc - before.TotalAlloc) / uint64(len(crowd)); each > 15_000 {
		t.Errorf("it allocated %d bytes for each holder", each)
	}
}
