package client

import (
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/period"
)

// Request describes a lock for [Client.Acquire]. Only Name is needed.
type Request struct {
	// Name is 1 to 1,024 bytes of UTF-8 without control characters.
	Name string
	// Also lists more names to hold, up to 256 with Name: all or none, and in an
	// order that cannot deadlock with other such requests. The lock's token is
	// valid for each. It does not go with Limit.
	Also []string
	// Shared admits other shared holders.
	Shared bool
	// Limit, from 1 to 1,024, asks for a place of a semaphore with that many, as
	// [Client.Semaphore] does. It does not go with Shared.
	Limit int
	// Try fails with ErrBusy rather than wait for another holder.
	Try bool

	// The next fields are stored by a majority of the members before the lock is
	// granted, and so outlast any crash. Releasing such a lock waits for them too.

	// HoldAtLeast keeps the lock for this long after the grant, even if it is
	// released sooner.
	HoldAtLeast time.Duration
	// HoldOnFailure keeps the lock until it is broken, unless it is released as
	// [Done] or [Unused]. Losing it counts as failure, as does the client's death.
	HoldOnFailure bool
	// Grace is how long the work has to stop once the lock is lost, in place of a
	// fifth of the lease; see [Lock.Deadline]. Nobody enters before it is over or the
	// lock is released, even if this host is cut off.
	Grace time.Duration
	// OncePer, from a second to 366 days, grants the lock at most once in each period
	// of that length. Later requests fail with [ErrDone] or [ErrExhausted]. Periods of
	// up to an hour follow UTC, and longer ones the local wall clock, counted from a
	// Monday. It does not go with Shared or Limit.
	OncePer time.Duration
	// Attempts lets a period have up to so many grants, until one is released as
	// [Done]. The default is 1, and the most 1,000.
	Attempts int
	// At is the time, in its own zone, that names the period. The default is the time
	// of the call.
	At time.Time

	// Label is shown to those who list or watch the lock: a purpose, say, or the
	// holder's address. It is up to 256 bytes of UTF-8 without control characters.
	Label string
	// Program is for a client that runs another program under the lock, as
	// "ralock run" does. It is that program's name, without arguments, and is
	// listed as the Command of the [Claim]. With it set, the run is in the history,
	// and a break frees the lock only once it is released or its connection closed.
	Program string
	// PID, if set, is listed in place of the client's process id, unless the
	// client and the agent number processes differently, as across a container.
	PID int
}

// Check returns what is wrong with r, if anything. [Client.Acquire] calls it.
func (r *Request) Check() error {
	request := r.toIPC()
	return request.Check()
}

func (r *Request) toIPC() ipc.Request {
	request := ipc.Request{
		Name: r.Name, Also: r.Also, Shared: r.Shared, Limit: r.Limit, Try: r.Try,
		HoldAtLeast: r.HoldAtLeast, HoldOnFailure: r.HoldOnFailure, Label: r.Label, Program: r.Program, PID: r.PID,
		Grace: r.Grace, OncePer: r.OncePer, Attempts: r.Attempts,
	}
	if r.OncePer > 0 {
		at := r.At
		if at.IsZero() {
			at = time.Now()
		}
		request.Period = period.Number(at, r.OncePer)
	}
	return request
}

// Outcome is how the work under a lock ended, for [Lock.Finish].
type Outcome uint8

const (
	// Done is success.
	Done = Outcome(ipc.Done)
	// Failed keeps a lock that asked for HoldOnFailure, and leaves its period to another attempt.
	Failed = Outcome(ipc.Failed)
	// Unused means that the work never began, so no hold applies and no attempt counts.
	Unused = Outcome(ipc.Unused)
)

// String returns "done", "failed" or "unused".
func (o Outcome) String() string { return ipc.Outcome(o).String() }
