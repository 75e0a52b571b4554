package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// Lock waits until it is the only holder of name in the cluster. The context
// bounds only the wait.
//
// When the context's deadline passes, Lock takes a last look, and so gets a
// free lock however short the wait. Otherwise its error is both
// [context.DeadlineExceeded] and one of [ErrBusy] and [ErrUnavailable]. That
// look costs a round trip, or up to 2.5 s if an agent has just gone silent.
// Cancelling the context returns at once.
func (c *Client) Lock(ctx context.Context, name string) (*Lock, error) {
	return c.Acquire(ctx, Request{Name: name})
}

// RLock is like [Client.Lock], but shares the name with other readers. A
// waiting writer holds back the readers that come after it.
func (c *Client) RLock(ctx context.Context, name string) (*Lock, error) {
	return c.Acquire(ctx, Request{Name: name, Shared: true})
}

// TryLock is like [Client.Lock], but returns [ErrBusy] rather than wait for
// another holder. It sits out a failover, for two leases at most, before it
// returns [ErrUnavailable].
func (c *Client) TryLock(ctx context.Context, name string) (*Lock, error) {
	return c.Acquire(ctx, Request{Name: name, Try: true})
}

// Semaphore waits until it is one of at most limit holders of name. They
// exclude a [Client.Lock] of that name, and get a [Lock.Slot] in place of a token.
func (c *Client) Semaphore(ctx context.Context, name string, limit int) (*Lock, error) {
	if limit == 0 {
		return nil, fmt.Errorf("the limit must be from 1 to %d, not 0", ipc.MaxLimit)
	}
	return c.Acquire(ctx, Request{Name: name, Limit: limit})
}

// Acquire takes any kind of lock, as [Client.Lock] does.
func (c *Client) Acquire(ctx context.Context, r Request) (*Lock, error) {
	request := r.toIPC()
	request.Also = slices.Clone(r.Also)
	return c.decide(ctx, ipc.OpAcquire, &request)
}

// decide puts a request to the node, and returns once it is granted, answered or given up.
func (c *Client) decide(ctx context.Context, op ipc.Op, r *ipc.Request) (*Lock, error) {
	l, err := c.ask(ctx, op, r, 0)
	if err != nil {
		return nil, err
	}
	return c.awaitDecision(ctx, l)
}

// ask sends a request whose caller has been in line for some time already, or for none.
func (c *Client) ask(ctx context.Context, op ipc.Op, r *ipc.Request, waited time.Duration) (*Lock, error) {
	if err := cmp.Or(r.Check(), ctx.Err()); err != nil {
		return nil, err
	}
	l := &Lock{client: c, asked: boottime.Now()}

	c.mu.Lock()
	if err := c.refusalLocked(); err != nil {
		c.mu.Unlock()
		return nil, err
	}
	l.claim = c.session.NewClaim()
	l.claim.Op, l.claim.Request, l.claim.Owner, l.claim.Waited = op, *r, l, max(0, waited)
	c.session.Acquire(l.claim, l.asked)
	c.followLocked(l.asked)
	c.mu.Unlock()
	c.flush()
	return l, nil
}

func (c *Client) awaitDecision(ctx context.Context, l *Lock) (*Lock, error) {
	if !l.decided.Load() { // an embedded node has often answered already
		c.wait(ctx, l)
	}
	switch {
	case l.refusal == nil:
		return l, nil
	case ctx.Err() == nil || l.refusal == ctx.Err():
		return nil, l.refusal
	}
	return nil, withContext(ctx, l.refusal)
}

// refusalLocked returns why the client takes no more requests or calls, if it does not.
func (c *Client) refusalLocked() error {
	switch {
	case c.closed:
		return ErrClosed
	case c.socket != nil && c.socket.congested():
		return errSilent
	}
	return nil
}

// wait returns once l is decided: by the node, or else by giving up.
func (c *Client) wait(ctx context.Context, l *Lock) {
	c.mu.Lock()
	if l.decided.Load() {
		c.mu.Unlock()
		return
	}
	l.wake = make(chan struct{})
	c.mu.Unlock()
	if c.await(ctx, l) {
		return
	}

	c.mu.Lock()
	if !l.decided.Load() {
		c.session.Release(l.claim, ipc.Unused, boottime.Now())
		c.tellLocked()
		if errors.Is(ctx.Err(), context.Canceled) {
			l.decideLocked(ctx.Err())
		} else {
			l.decideLocked(errSilent)
		}
	}
	c.mu.Unlock()
	c.flush()
}

// answerWait is how long a node may take over something that it owes an answer
// to. It is above the time that the node takes to call a peer silent.
const answerWait = 2500 * time.Millisecond

// await reports whether l was decided before the wait had to be given up.
func (c *Client) await(ctx context.Context, l *Lock) bool {
	for !c.awaitOnce(ctx, l) {
		if ctx.Err() != nil {
			return errors.Is(ctx.Err(), context.DeadlineExceeded) && c.lastLook(l)
		}
		// The node ends a try that has waited too long, unless it is frozen itself.
		if c.isFrozen(ctx) {
			return false
		}
	}
	return true
}

// isFrozen reports whether the node fails to answer the simplest call.
func (c *Client) isFrozen(ctx context.Context) bool {
	probe, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	return errors.Is(c.Sync(probe), context.DeadlineExceeded) && ctx.Err() == nil
}

// awaitOnce waits until ctx ends, and for a try no longer than [answerWait].
func (c *Client) awaitOnce(ctx context.Context, l *Lock) bool {
	if l.claim.Request.Try {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, answerWait)
		defer cancel()
	}
	c.readUntil(ctx, l.decided.Load)
	if l.decided.Load() {
		return true
	}
	select {
	case <-l.wake:
		return true
	case <-ctx.Done():
		return false
	}
}

// lastLook has the node settle a wait that has run out, and reports whether it did.
func (c *Client) lastLook(l *Lock) bool {
	c.mu.Lock()
	connected := c.conn != nil
	c.session.Expire(l.claim)
	c.mu.Unlock()
	if !connected {
		return false
	}
	c.flush()
	select {
	case <-l.wake:
		return true
	case <-time.After(answerWait):
		return false
	}
}
