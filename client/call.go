package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ralock/ralock/internal/ipc"
)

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
		return answer, withContext(ctx, errSilent)
	}
	text, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	pending := &call{done: make(chan error, 1)}
	if err := c.startCall(pending, string(text)); err != nil {
		return answer, err
	}
	c.flush()
	select {
	case err = <-pending.done:
	case <-ctx.Done():
		err = withContext(ctx, errSilent)
	}
	if err == nil {
		err = json.Unmarshal(pending.answer, &answer)
	}
	return answer, err
}

func (c *Client) startCall(pending *call, text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusalLocked(); err != nil {
		return err
	}
	if c.conn == nil {
		c.startRedialLocked()
		return fmt.Errorf("%w: the connection to the agent was lost", ErrUnavailable)
	}
	// It stays until it is answered, even if the caller gives up: the agent has
	// few places for long answers, and one that nobody reads would keep its place.
	c.calls[c.session.Call(text)] = pending
	c.ensureReaderLocked()
	return nil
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
		err = failure(e.Kind, e.Text)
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
