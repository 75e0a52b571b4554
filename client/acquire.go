package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// Request describes a lock for [Client.Acquire].
type Request = ipc.Request

// Lock waits until it is the only holder of name in the cluster. The context
// bounds only the wait.
//
// When the context's deadline passes, Lock takes a last look, and so gets a
// free lock however short the wait. Otherwise its error is both
// [context.DeadlineExceeded] and one of [ErrBusy] and [ErrUnavailable]. That
// look costs a round trip, or a second or two if someone has just gone silent.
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
// exclude a [Client.Lock] of that name, and get no token.
func (c *Client) Semaphore(ctx context.Context, name string, limit int) (*Lock, error) {
	if limit == 0 {
		return nil, fmt.Errorf("the limit must be from 1 to %d, not 0", ipc.MaxLimit)
	}
	return c.Acquire(ctx, Request{Name: name, Limit: limit})
}

// Acquire takes any kind of lock, as [Client.Lock] does.
func (c *Client) Acquire(ctx context.Context, r Request) (*Lock, error) {
	if err := cmp.Or(r.Check(), ctx.Err()); err != nil {
		return nil, err
	}
	l := &Lock{client: c, request: r, asked: boottime.Now()}

	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, ErrClosed
	}
	c.lastID++
	l.id, l.conn = c.lastID, c.conn
	alone := !c.awaitedLocked()
	c.locks[l.id] = l
	if conn := c.conn; conn == nil {
		c.startRedialLocked()
	} else {
		c.mu.Unlock()
		send(conn, l.acquireCommand(l.asked), alone)
		c.mu.Lock()
	}
	if !l.settled() { // an embedded node has often answered already
		c.waitLocked(ctx, l)
	}
	err := l.refusal
	c.mu.Unlock()

	if err != nil {
		return nil, err
	}
	return l, nil
}

var wakeChannels = sync.Pool{New: func() any { return make(chan struct{}, 1) }}

// waitLocked returns once l is settled. It lets go of c.mu while it waits.
func (c *Client) waitLocked(ctx context.Context, l *Lock) {
	wake := wakeChannels.Get().(chan struct{})
	l.wake = wake
	c.mu.Unlock()
	woken := c.await(ctx, l, wake)
	c.mu.Lock()
	if !woken && l.settled() {
		<-wake
	}
	l.wake = nil
	wakeChannels.Put(wake)

	switch {
	case !l.settled():
		err := ctx.Err()
		if err == nil {
			err = errSilent
		} else if errors.Is(err, context.DeadlineExceeded) {
			err = withContext(ctx, errSilent)
		}
		c.endLocked(l, nil, err)
		c.mu.Unlock()
		l.sendRelease(Unused, false)
		c.mu.Lock()
	case l.refusal != nil && ctx.Err() != nil:
		l.refusal = withContext(ctx, l.refusal)
	}
}

// answerWait is how long a node may take over something that it owes an answer
// to. It is above the time that the node takes to call a peer silent.
const answerWait = 2500 * time.Millisecond

var errSilent = fmt.Errorf("%w: the agent is not answering", ErrUnavailable)

// await reports whether the node settled l before the wait was given up.
func (c *Client) await(ctx context.Context, l *Lock, wake chan struct{}) bool {
	for !c.awaitOnce(ctx, l, wake) {
		if ctx.Err() != nil {
			return errors.Is(ctx.Err(), context.DeadlineExceeded) && c.lastLook(l, wake)
		}
		// The node ends a try that has waited too long, unless it is frozen itself.
		probe, cancel := context.WithTimeout(ctx, answerWait)
		err := c.Sync(probe)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return false
		}
	}
	return true
}

// awaitOnce waits until ctx ends, and for a try no longer than [answerWait].
func (c *Client) awaitOnce(ctx context.Context, l *Lock, wake chan struct{}) bool {
	if l.request.Try {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, answerWait)
		defer cancel()
	}
	c.listenFor(ctx, l)
	select {
	case <-wake:
		return true
	case <-ctx.Done():
		return false
	}
}

// lastLook has the node settle a wait that has run out, and reports whether it did.
func (c *Client) lastLook(l *Lock, wake chan struct{}) bool {
	c.mu.Lock()
	conn := c.conn
	c.mu.Unlock()
	if conn == nil {
		return false
	}
	conn.Send(ipc.Command{Op: ipc.OpExpire, ID: l.id})
	select {
	case <-wake:
		return true
	case <-time.After(answerWait):
		return false
	}
}

func (c *Client) lockEventLocked(l *Lock, e *ipc.Event) {
	switch {
	case e.Kind == ipc.Granted:
		l.state, l.token = granted, e.Token
		c.stale = append(c.stale, l)
		c.renewLocked(e.Lease, boottime.Now())
	case e.Kind == ipc.Lost && l.state == granted:
		// The caller never saw this grant, so it goes on waiting.
		delete(c.locks, l.id)
		release := ipc.Command{Op: ipc.OpRelease, ID: l.id, Outcome: Unused}
		c.lastID++
		l.id, l.state = c.lastID, waiting
		c.locks[l.id] = l
		go c.askAgain(l, l.conn, release, l.acquireCommand(boottime.Now()))
	default:
		err := failure(e)
		c.endLocked(l, err, err)
	}
}

func (c *Client) askAgain(l *Lock, conn ipc.Conn, release, acquire ipc.Command) {
	conn.Send(release)
	conn.Send(acquire)
	c.mu.Lock()
	abandoned := l.refusal != nil // its release may have overtaken the request
	c.mu.Unlock()
	if abandoned {
		conn.Send(ipc.Command{Op: ipc.OpRelease, ID: acquire.ID, Outcome: Unused})
	}
}

// endLocked loses l if it is held, and otherwise fails the wait for it.
func (c *Client) endLocked(l *Lock, loss, refusal error) {
	if l.state == held {
		c.loseLocked(l, loss)
		return
	}
	delete(c.locks, l.id)
	l.state, l.refusal = ended, refusal
	l.wakeWaiter()
}

// waitersLocked returns the locks being waited for, oldest first.
func (c *Client) waitersLocked() (waiters []*Lock) {
	for _, l := range c.locks {
		waiters = append(waiters, l)
	}
	slices.SortFunc(waiters, func(a, b *Lock) int { return cmp.Compare(a.id, b.id) })
	return waiters
}
