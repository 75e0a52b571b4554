package client

import (
	"time"

	"github.com/ralock/ralock/internal/ipc"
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
	// HoldAtLeast makes the node keep the lock for this long after the grant,
	// even if it is released sooner.
	HoldAtLeast time.Duration
	// HoldOnFailure makes the node keep the lock until it is broken, if the
	// work fails or the client goes away without releasing it.
	HoldOnFailure bool
	// Label is shown to those who list or watch the lock: a purpose, say, or the
	// holder's address. It is up to 256 bytes of UTF-8 without control characters.
	Label string
	// Program is for a client that runs another program under the lock, as
	// "ralock run" does. It is that program's name, without arguments, and is
	// listed as the Command of the [Claim]. With it set, the agent logs the run,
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
	return ipc.Request{
		Name: r.Name, Also: r.Also, Shared: r.Shared, Limit: r.Limit, Try: r.Try,
		HoldAtLeast: r.HoldAtLeast, HoldOnFailure: r.HoldOnFailure, Label: r.Label, Program: r.Program, PID: r.PID,
	}
}

// Outcome is how the work under a lock ended, for [Lock.Finish].
type Outcome uint8

const (
	// Done is success.
	Done = Outcome(ipc.Done)
	// Failed makes the node keep a lock that asked for HoldOnFailure.
	Failed = Outcome(ipc.Failed)
	// Unused means that the work never began, so no hold applies.
	Unused = Outcome(ipc.Unused)
)

// String returns "done", "failed" or "unused".
func (o Outcome) String() string { return ipc.Outcome(o).String() }
