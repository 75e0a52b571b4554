package client

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// agent is a node played by the test.
type agent struct {
	commands chan ipc.Command
	deliver  func(ipc.Event)
}

func (a *agent) Send(c ipc.Command) { a.commands <- c }
func (a *agent) Close()             {}

func (a *agent) next(op ipc.Op) ipc.Command {
	for {
		if c := <-a.commands; c.Op == op {
			return c
		}
	}
}

// waitFor starts a Lock call on a new client.
func waitFor(t *testing.T) (*agent, <-chan *Lock) {
	a, got := &agent{commands: make(chan ipc.Command, 1000)}, make(chan *Lock, 1)
	c, _ := Attach(func(deliver func(ipc.Event)) (ipc.Conn, error) {
		a.deliver = deliver
		return a, nil
	})
	t.Cleanup(func() { c.Close() })
	go func() {
		lock, _ := c.Lock(context.Background(), "name")
		got <- lock
	}()
	return a, got
}

func leaseFor(d time.Duration) ipc.Lease {
	stop := boottime.Now().Add(d)
	return ipc.Lease{Renew: stop, Stop: stop, Gone: stop.Add(time.Minute)}
}

func TestALapseIsFinal(t *testing.T) {
	a, got := waitFor(t)
	a.deliver(ipc.Event{Kind: ipc.Granted, ID: a.next(ipc.OpAcquire).ID, Lease: leaseFor(time.Hour)})
	lock := <-got
	lock.client.mu.Lock()
	lock.client.lease = leaseFor(0) // as after a suspend, with no timer run yet
	lock.client.mu.Unlock()
	a.deliver(ipc.Event{Kind: ipc.Renewed, Lease: leaseFor(time.Hour)})
	if err := lock.Unlock(); !errors.Is(err, ErrLost) || time.Until(lock.Deadline()) > time.Minute {
		t.Errorf("got %v, with a deadline of %v", err, lock.Deadline())
	}
}

func TestASilentAgentEndsTheContext(t *testing.T) {
	a, got := waitFor(t)
	a.deliver(ipc.Event{Kind: ipc.Granted, ID: a.next(ipc.OpAcquire).ID, Lease: leaseFor(time.Second)})
	ctx := (<-got).Context()
	if <-ctx.Done(); !errors.Is(context.Cause(ctx), ErrLost) {
		t.Errorf("the cause is %v", context.Cause(ctx))
	}
}

func TestAGrantOnAnOldLeaseIsConfirmedFirst(t *testing.T) {
	a, got := waitFor(t)
	a.deliver(ipc.Event{Kind: ipc.Granted, ID: a.next(ipc.OpAcquire).ID, Token: 7, Lease: leaseFor(-time.Second)})
	if a.next(ipc.OpRenew); len(got) > 0 {
		t.Fatal("the lock was handed out")
	}
	a.deliver(ipc.Event{Kind: ipc.Renewed, Lease: leaseFor(time.Hour)})
	if lock := <-got; lock.Token() != 7 || lock.Unlock() != nil {
		t.Errorf("got %+v", lock)
	}
}

func TestAGrantLostBeforeItWasUsedIsAskedForAgain(t *testing.T) {
	a, got := waitFor(t)
	first := a.next(ipc.OpAcquire).ID
	a.deliver(ipc.Event{Kind: ipc.Granted, ID: first, Token: 7})
	a.deliver(ipc.Event{Kind: ipc.Lost, ID: first})
	if release := a.next(ipc.OpRelease); release.ID != first || release.Outcome != Unused {
		t.Errorf("got %+v", release)
	}
	a.deliver(ipc.Event{Kind: ipc.Granted, ID: a.next(ipc.OpAcquire).ID, Token: 8, Lease: leaseFor(time.Hour)})
	if lock := <-got; lock.Token() != 8 {
		t.Errorf("got %+v", lock)
	}
}

func TestATryGivesUpOnAFrozenAgent(t *testing.T) {
	c, _ := Attach(func(func(ipc.Event)) (ipc.Conn, error) {
		return &agent{commands: make(chan ipc.Command, 1000)}, nil
	})
	if _, err := c.TryLock(context.Background(), "name"); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestLosingTheAgentLosesTheLockAtOnce(t *testing.T) {
	a, got := waitFor(t)
	a.deliver(ipc.Event{Kind: ipc.Granted, ID: a.next(ipc.OpAcquire).ID, Lease: leaseFor(time.Hour)})
	lock := <-got
	lock.client.disconnected(io.EOF)
	if !errors.Is(context.Cause(lock.Context()), ErrLost) || time.Until(lock.Deadline()) > time.Minute {
		t.Errorf("the cause is %v, and the deadline %v", context.Cause(lock.Context()), lock.Deadline())
	}
}
