package client

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// Status reports on the node.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return ask[Status](ctx, c, ipc.Call{Method: ipc.CallStatus})
}

// Members lists the cluster's members by name.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	return ask[[]Member](ctx, c, ipc.Call{Method: ipc.CallMembers})
}

// Locks lists the holders and waiters of name, or of every name if it is empty.
func (c *Client) Locks(ctx context.Context, name string) (Survey, error) {
	return ask[Survey](ctx, c, ipc.Call{Method: ipc.CallLocks, Name: name})
}

// Break takes name from its holders, and returns who they were. They lose it
// as they would a lease: the next holder enters once they have stopped.
func (c *Client) Break(ctx context.Context, name string) (Survey, error) {
	return ask[Survey](ctx, c, ipc.Call{Method: ipc.CallBreak, Name: name})
}

// Leave takes the node out of the cluster for good, and stops it. It waits up
// to drain for the node's holders, then revokes their locks.
func (c *Client) Leave(ctx context.Context, drain time.Duration) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallLeave, Timeout: drain.Seconds()})
}

// ForceLeave removes a member that is down.
func (c *Client) ForceLeave(ctx context.Context, member string) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallForceLeave, Name: member})
}

// Recover makes the members that the node can reach the whole cluster, and
// returns them. Use it only when the majority is off for good: if those
// members are running, there can be two holders.
func (c *Client) Recover(ctx context.Context) ([]Member, error) {
	return ask[[]Member](ctx, c, ipc.Call{Method: ipc.CallRecover})
}

// Reconfigure changes the lease or the algorithm of a cluster that holds no
// locks. A zero value keeps that setting.
func (c *Client) Reconfigure(ctx context.Context, lease time.Duration, algorithm string) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallReconfigure, Lease: lease.Seconds(), Algorithm: algorithm})
}

// Sync returns once the node has handled every earlier Unlock of this client.
func (c *Client) Sync(ctx context.Context) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallSync})
}

// call is a question that awaits its answer.
type call struct {
	answer []byte
	done   chan error
}

func (c *Client) order(ctx context.Context, question ipc.Call) error {
	_, err := ask[struct{}](ctx, c, question)
	return err
}

func ask[T any](ctx context.Context, c *Client, question ipc.Call) (answer T, err error) {
	if question.Name != "" {
		if err := ipc.CheckName(question.Name); err != nil {
			return answer, err
		}
	}
	if ctx.Err() != nil { // or a caller that retries would pile up abandoned calls
		return answer, unanswered(ctx)
	}
	text, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	pending := &call{done: make(chan error, 1)}
	c.mu.Lock()
	conn, closed := c.conn, c.closed
	c.lastID++
	id := c.lastID
	if conn == nil {
		c.startRedialLocked()
	} else {
		// It stays until it is answered, even if the caller gives up: the agent has
		// few places for long answers, and one that nobody reads would keep its place.
		c.calls[id] = pending
		c.listenLocked()
	}
	c.mu.Unlock()
	if closed {
		return answer, ErrClosed
	} else if conn == nil {
		return answer, fmt.Errorf("%w: the connection to the agent was lost", ErrUnavailable)
	}

	send(conn, ipc.Command{Op: ipc.OpCall, ID: id, Text: string(text)}, true)
	select {
	case err = <-pending.done:
	case <-ctx.Done():
		err = unanswered(ctx)
	}
	if err == nil {
		err = json.Unmarshal(pending.answer, &answer)
	}
	return answer, err
}

func unanswered(ctx context.Context) error {
	return withContext(ctx, fmt.Errorf("%w: the agent has not answered", ErrUnavailable))
}

func (c *Client) callEventLocked(pending *call, e *ipc.Event) {
	var err error
	switch e.Kind {
	case ipc.Part:
		pending.answer = append(pending.answer, e.Text...)
		return
	case ipc.Result:
		pending.answer = append(pending.answer, e.Text...)
	default:
		err = failure(e)
	}
	delete(c.calls, e.ID)
	pending.done <- err
}

func (c *Client) failCallsLocked(err error) {
	for id, pending := range c.calls {
		delete(c.calls, id)
		pending.done <- err
	}
}
