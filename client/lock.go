package client

import (
	"context"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// Outcome is how the work under a lock ended, for [Lock.Finish].
type Outcome = ipc.Outcome

const (
	// Done is success.
	Done = ipc.Done
	// Failed makes the node keep a lock that asked for HoldOnFailure.
	Failed = ipc.Failed
	// Unused means that the work never began, so no hold applies.
	Unused = ipc.Unused
)

type lockState uint8

const (
	waiting lockState = iota
	granted           // by the node, but on a lease too old to start work on
	held
	ended // refused, lost or released
)

// Lock is a held lock. It is safe for concurrent use.
type Lock struct {
	client  *Client
	request Request
	asked   clock.Time

	// The client's mutex guards the rest.
	id       uint64
	conn     ipc.Conn // the connection that knows id
	state    lockState
	released bool
	token    uint64
	wake     chan struct{} // of the goroutine in Acquire
	refusal  error
	cause    error      // why it is no longer held
	gone     clock.Time // once lost, when the work must be over
	ctx      context.Context
	cancel   context.CancelCauseFunc
}

// Token returns the fencing token of an exclusive lock, and 0 for other kinds.
// It is above every earlier token of that name, and below 2^53.
func (l *Lock) Token() uint64 { return l.token }

// Context returns a context that ends when the lock does. If the lock was
// lost, its cause is [ErrLost], and the work must be over by [Lock.Deadline].
func (l *Lock) Context() context.Context {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checkLeaseLocked(boottime.Now())
	if l.ctx == nil {
		l.ctx, l.cancel = context.WithCancelCause(context.Background())
		if l.cause != nil {
			l.cancel(l.cause)
		}
	}
	return l.ctx
}

// Deadline returns the time by which the work must be over. It moves forward
// while the lock is held, and stands still once it is lost. Another holder can
// enter shortly after it.
func (l *Lock) Deadline() time.Time {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := l.gone
	if l.state == held {
		gone = c.lease.Gone
	}
	return time.Now().Add(boottime.Until(gone))
}

// Unlock releases the lock, without waiting for the node's answer. It returns
// [ErrLost] if the lock was lost first. Unlock a lost lock too, once its work
// has stopped: the next holder waits for that.
func (l *Lock) Unlock() error { return l.Finish(Done) }

// Finish is [Lock.Unlock] with an outcome, which decides whether the holds of
// the lock's [Request] apply.
func (l *Lock) Finish(outcome Outcome) error {
	c := l.client
	c.mu.Lock()
	if l.released {
		c.mu.Unlock()
		return ErrReleased
	}
	l.released = true
	c.checkLeaseLocked(boottime.Now())
	loss := l.cause
	if loss == nil {
		c.dropLocked(l, ErrReleased)
	}
	alone := !c.awaitedLocked()
	c.mu.Unlock()
	l.sendRelease(outcome, alone)
	return loss
}

func (l *Lock) settled() bool { return l.state >= held }

func (l *Lock) wakeWaiter() {
	if l.wake != nil {
		l.client.woken++
		l.wake <- struct{}{}
	}
}

func (l *Lock) acquireCommand(now clock.Time) ipc.Command {
	return ipc.Command{Op: ipc.OpAcquire, ID: l.id, Sent: now, Request: l.request}
}

// sendRelease may run without the mutex, since an ended lock does not change.
func (l *Lock) sendRelease(outcome Outcome, alone bool) {
	if l.conn != nil {
		send(l.conn, ipc.Command{Op: ipc.OpRelease, ID: l.id, Outcome: outcome}, alone)
	}
}
