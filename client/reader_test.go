package client_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster"
)

func lock(t *testing.T, c *client.Client, name string) *client.Lock {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	l, err := c.Lock(ctx, name)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// The lease is longer than the test's patience, so only a reader can bring the news.
func TestAHolderThatAsksNothingHearsOfItsLoss(t *testing.T) {
	cluster := testcluster.Start(t, 1, testcluster.Options{Lease: 5 * time.Minute})
	c := cluster.Dial(0)
	for range 3 {
		held := lock(t, c, "job")
		if _, err := cluster.Nodes[0].Break(t.Context(), "job"); err != nil {
			t.Fatal(err)
		}
		testcluster.Eventually(t, "the loss", func() bool { return errors.Is(context.Cause(held.Context()), client.ErrLost) })
		_ = held.Unlock()
	}
}

func TestWaitersGoOnWhenTheOneThatReadsGivesUp(t *testing.T) {
	cluster := testcluster.Start(t, 1, testcluster.Options{})
	c, other := cluster.Dial(0), cluster.Dial(0)
	lock(t, other, "never")
	var waiting sync.WaitGroup
	for id := range 4 {
		waiting.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(id)))
			for range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Duration(random.IntN(200))*time.Microsecond, cancel)
				if _, err := c.Lock(ctx, "never"); err != context.Canceled {
					t.Errorf("got %v", err)
				}
				if l, err := c.Lock(t.Context(), fmt.Sprint(id%2)); err != nil || l.Unlock() != nil {
					t.Errorf("got %v", err)
				}
			}
		})
	}
	waiting.Wait()
}

func TestCloseEndsTheWaitOfTheOneThatReads(t *testing.T) {
	cluster := testcluster.Start(t, 1, testcluster.Options{})
	c, other := cluster.Dial(0), cluster.Dial(0)
	lock(t, other, "job")
	result := make(chan error)
	go func() { _, err := c.Lock(context.Background(), "job"); result <- err }()
	testcluster.Eventually(t, "the waiter", func() bool {
		survey, err := other.Locks(t.Context(), "job")
		return err == nil && len(survey.Locks[0].Waiters) == 1
	})
	c.Close()
	if err := <-result; !errors.Is(err, client.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAnIdleClientOutlivesARestartOfItsAgent(t *testing.T) {
	cluster := testcluster.Start(t, 1, testcluster.Options{})
	c := cluster.Dial(0)
	for range 2 {
		cluster.Restart(0)
		if err := lock(t, c, "job").Unlock(); err != nil {
			t.Error(err)
		}
	}
	cluster.Restart(0)
	testcluster.Eventually(t, "an answer", func() bool { return c.Sync(t.Context()) == nil })
}
