package client

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lease"
)

// Lock is a held lock. It is safe for concurrent use.
type Lock struct {
	client *Client
	asked  clock.Time
	// decided says that Acquire has its answer, which is refusal unless that is nil.
	decided atomic.Bool
	refusal error
	token   uint64
	slot    int
	hasSlot bool

	// The client's mutex guards the rest.
	claim    *lease.Claim  // nil after a release that awaits no answer
	gone     clock.Time    // the claim's last deadline
	wake     chan struct{} // closed when it is decided, if Acquire has to wait
	released bool
	recorded chan error // gets the result of a release that has to be stored
	cause    error      // why it is no longer held
	ctx      context.Context
	cancel   context.CancelCauseFunc
}

// Token returns the fencing token of an exclusive lock, and 0 for other kinds.
// It is above every earlier token of that name, and below 2^53.
func (l *Lock) Token() uint64 { return l.token }

// Slot returns which place of a semaphore the lock is, from 0 to one below the
// limit. No other holder has the same one. ok is false for other kinds of lock.
func (l *Lock) Slot() (slot int, ok bool) { return l.slot, l.hasSlot }

// Context returns a context that ends when the lock does. If the lock was
// lost, its cause is [ErrLost], and the work must be over by [Lock.Deadline].
func (l *Lock) Context() context.Context {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUpLocked()
	c.listenLocked()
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
	c.catchUpLocked()
	if l.claim != nil {
		l.gone = c.session.Deadline(l.claim)
	}
	return time.Now().Add(boottime.Until(l.gone))
}

// Unlock releases the lock. It returns [ErrLost] if the lock was lost first. Unlock a
// lost lock too, once its work has stopped: the next holder waits for that.
//
// It does not wait for the node's answer, unless the [Request] had a hold, a grace or
// a period. Then it waits until the outcome is stored, or returns [ErrUnrecorded]
// after two leases at most.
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
	now := c.catchUpLocked()
	loss := l.cause
	c.session.Release(l.claim, ipc.Outcome(outcome), now)
	l.endLocked(ErrReleased)
	var recorded chan error
	if l.claim.State == lease.Finishing {
		recorded = make(chan error, 1)
		l.recorded = recorded
		c.followLocked(now)
		c.ensureReaderLocked()
	} else {
		l.gone = c.session.Deadline(l.claim)
		c.session.Recycle(l.claim)
		l.claim = nil
	}
	if held, _ := c.session.Counts(); held == 0 {
		c.listening = false
	}
	c.mu.Unlock()
	c.flush()
	if recorded != nil {
		return <-recorded
	}
	return loss
}

// SetExitStatus gives the history the exit status, from 0 to 255, of a [Request]'s
// Program. It comes before [Lock.Finish].
func (l *Lock) SetExitStatus(status int) {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	if l.claim != nil {
		l.claim.ExitStatus, l.claim.HasExitStatus = status, status >= 0 && status <= 255
	}
}

// settledLocked follows the claim, which has become held or has ended.
func (l *Lock) settledLocked() {
	switch claim := l.claim; {
	case l.recorded != nil && claim.End == ipc.Ended:
		l.recordedLocked(nil)
	case l.recorded != nil:
		l.recordedLocked(fmt.Errorf("%w: %s", ErrUnrecorded, claim.Why))
	case claim.State == lease.Held, claim.End == ipc.Recorded, claim.End == ipc.Ended:
		l.decideLocked(nil)
	case claim.End == ipc.Lost:
		l.decideLocked(nil)
		l.endLocked(failure(claim.End, claim.Why))
	default:
		l.decideLocked(failure(claim.End, claim.Why))
	}
}

// abandonLocked ends the lock, or the wait for it, because the client is closing.
func (l *Lock) abandonLocked(held bool) {
	l.recordedLocked(fmt.Errorf("%w: %w", ErrUnrecorded, ErrClosed))
	if held {
		l.endLocked(fmt.Errorf("%w: %w", ErrLost, ErrClosed))
	} else {
		l.decideLocked(ErrClosed)
	}
}

// recordedLocked gives Finish its answer, if it waits for one.
func (l *Lock) recordedLocked(err error) {
	if l.recorded != nil {
		l.recorded <- err
		l.recorded = nil
	}
}

// decideLocked gives Acquire its answer, unless it has one.
func (l *Lock) decideLocked(refusal error) {
	if l.decided.Load() {
		return
	}
	l.refusal, l.token, l.slot, l.hasSlot = refusal, l.claim.Token, l.claim.Slot, l.claim.HasSlot
	l.decided.Store(true)
	if l.wake != nil {
		close(l.wake)
	}
}

// endLocked ends the lock's context, unless it has ended.
func (l *Lock) endLocked(cause error) {
	if l.cause != nil {
		return
	}
	l.cause = cause
	if l.cancel != nil {
		l.cancel(cause)
	}
}
