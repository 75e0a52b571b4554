package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// Restart has the agent replace itself with the binary now at its path, and reread its
// settings. Holders and waiters carry on, but for holders that cannot resume, which it
// drains first. It returns once the new agent can grant locks.
//
// If the new agent would not work, the old one goes on, and the error says why. So it
// does if ctx ends and the client is closed while the old one still waits. An embedded
// node refuses, as does a member that is reached over the network.
func (c *Client) Restart(ctx context.Context) error {
	pending, err := c.startCall(ctx, ipc.Call{Method: ipc.CallRestart})
	if err != nil {
		return err
	}
	defer c.endCall(pending)
	text, err := c.nextPart(ctx, pending)
	if err != nil {
		return err
	}
	var going ipc.Restarting
	if err := json.Unmarshal([]byte(text), &going); err != nil {
		return err
	}
	// The end of the old process ends the call, which is otherwise refused.
	if _, err := c.nextPart(ctx, pending); !errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	return c.awaitSuccessor(ctx, Seconds(going.Patience).Duration())
}

func (c *Client) awaitSuccessor(ctx context.Context, patience time.Duration) error {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	problem := "the old agent has gone, and the new one does not answer; see its log"
	for {
		status, err := c.Status(bounded)
		switch {
		case errors.Is(err, ErrClosed):
			return err
		case err == nil && status.Ready:
			return nil
		case err == nil:
			problem = "the agent has restarted, but cannot grant locks yet: " + status.Problem
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-bounded.Done():
			if ctx.Err() != nil {
				return withContext(ctx, fmt.Errorf("%w: %s", ErrUnavailable, problem))
			}
			return fmt.Errorf("%w: %s", ErrUnavailable, problem)
		}
	}
}
