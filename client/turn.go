package client

import (
	"context"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// AwaitTurn keeps a place in line for a request that another process will make with
// [Client.TakeTurn]. The place is that of a request made waited ago.
//
// It takes no lock. It returns when the lock would have been granted, and others are
// then held back until the client is closed, for a second at most. Its errors are those
// of [Client.Acquire]. It stores nothing, so it knows nothing of OncePer.
func (c *Client) AwaitTurn(ctx context.Context, r Request, waited time.Duration) error {
	r.HoldAtLeast, r.HoldOnFailure, r.Grace, r.OncePer, r.Attempts = 0, false, 0, 0, 0
	request := r.toIPC()
	request.Also, request.Placeholder = slices.Clone(r.Also), true
	l, err := c.ask(ctx, ipc.OpAcquire, &request, waited)
	if err == nil {
		_, err = c.awaitDecision(ctx, l)
	}
	return err
}

// TakeTurn is like [Client.Acquire] for a request made waited ago. It calls inLine, in
// another goroutine, once the client that has awaited the turn can be closed.
func (c *Client) TakeTurn(ctx context.Context, r Request, waited time.Duration, inLine func()) (*Lock, error) {
	request := r.toIPC()
	request.Also = slices.Clone(r.Also)
	l, err := c.ask(ctx, ipc.OpAcquire, &request, waited)
	if err != nil {
		return nil, err
	}
	go func() {
		if c.Sync(ctx) == nil {
			inLine()
		}
	}()
	return c.awaitDecision(ctx, l)
}
