package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lease"
)

// The ways that locking fails. Test for them with [errors.Is].
var (
	// ErrBusy means that another holder has the lock.
	ErrBusy = errors.New("lock is busy")
	// ErrUnavailable means that nobody could say whether the lock is free:
	// there is no agent, no majority, or a member is silent.
	ErrUnavailable = errors.New("unavailable")
	// ErrLost means that a held lock was lost, and its work must stop.
	ErrLost = errors.New("lock was lost")
	// ErrDone means that the work of a [Request.OncePer] has succeeded in this period.
	ErrDone = errors.New("already done in this period")
	// ErrExhausted is an [ErrBusy] which means that such work has not succeeded in this
	// period, and may not start: its attempts are used up, or a try has found an earlier
	// period still running.
	ErrExhausted error = kindOf{"not done in this period", ErrBusy}
	// ErrUnrecorded is an [ErrUnavailable] which means that the work kept its lock to the
	// end, but its outcome may not have been stored. It may then count as a failure.
	ErrUnrecorded error = kindOf{"the outcome is unrecorded", ErrUnavailable}
	// ErrNotHeld means that there is no such hold to renew.
	ErrNotHeld = errors.New("not held")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("client is closed")
	// ErrReleased ends the context of a lock that was unlocked, and is the
	// result of unlocking it again.
	ErrReleased = errors.New("lock was released")
	// ErrDenied means that the call is for administrators, or for whoever made the hold;
	// or that the client key is refused, or does not cover the name.
	ErrDenied = errors.New("permission denied")
	// ErrOldAgent means that the agent is from a release that lacks what was asked for.
	ErrOldAgent = errors.New("the agent is too old for this; upgrade it and restart it")
)

// kindOf is an error that is a special case of another.
type kindOf struct {
	text    string
	general error
}

func (e kindOf) Error() string { return e.text }
func (e kindOf) Unwrap() error { return e.general }

var errSilent = fmt.Errorf("%w: the agent is not answering", ErrUnavailable)

// brokenError ends a call whose connection has gone, and says why that did.
type brokenError string

func (e brokenError) Error() string { return fmt.Sprintf("%v: %s", ErrUnavailable, string(e)) }
func (e brokenError) Unwrap() error { return ErrUnavailable }

// failure returns the error for an event that ends a lock or a call.
func failure(kind ipc.EventKind, why string) error {
	switch kind {
	case ipc.Busy:
		return fmt.Errorf("%w: %s", ErrBusy, why)
	case ipc.Unavailable:
		return fmt.Errorf("%w: %s", ErrUnavailable, why)
	case ipc.Lost:
		return fmt.Errorf("%w: %s", ErrLost, why)
	case ipc.Denied:
		return fmt.Errorf("%w: %s", ErrDenied, why)
	case ipc.Skipped:
		return ErrDone
	case ipc.Exhausted:
		return kindOf{why, ErrExhausted}
	case lease.TooNew:
		return ErrOldAgent
	}
	return errors.New(why)
}

// withContext adds to err that ctx ended.
func withContext(ctx context.Context, err error) error {
	return fmt.Errorf("%w (%w)", err, ctx.Err())
}
