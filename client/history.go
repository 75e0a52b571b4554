package client

import (
	"context"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// Run is one run of a program under a lock: a "ralock run", or any [Request] that
// has a Program.
type Run struct {
	Name    string    `json:"name"`
	Also    []string  `json:"also,omitempty"` // its further names, up to 2 KiB of them
	Host    string    `json:"host"`
	User    string    `json:"user"`
	Command string    `json:"command"` // the program, without its arguments
	Label   string    `json:"label,omitempty"`
	Token   uint64    `json:"token,omitempty"`
	Started time.Time `json:"started"` // by the clock of the member that granted the lock
	// Outcome is "running", "done", "failed", or "lost" if the lock was taken from it
	// or its host was never heard from again.
	Outcome string `json:"outcome"`
	// Duration and ExitStatus are nil unless they are known.
	Duration   *Seconds `json:"duration_seconds,omitempty"`
	ExitStatus *int     `json:"exit_status,omitempty"`
}

// History returns the past and present runs that a filter selects, across the
// cluster and newest first. The cluster keeps the last 20 runs of each of 10,000
// names, and the last success of each. It is a log, and may lack a run: to have
// work done once, use [Request.OncePer].
func (c *Client) History(ctx context.Context, filter Filter) ([]Run, error) {
	return ask[[]Run](ctx, c, ipc.Call{Method: ipc.CallHistory, Name: filter.Name, Prefix: filter.Prefix})
}
