package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/ralock/ralock/internal/ipc"
)

// call is a question that awaits its answer. The client's mutex guards it.
type call struct {
	id        uint64
	stream    bool
	parts     []string // that have yet to be taken
	taken     int
	end       error // io.EOF after a whole answer
	abandoned bool
	arrived   chan struct{}
}

func (c *Client) order(ctx context.Context, question ipc.Call) error {
	_, err := ask[struct{}](ctx, c, question)
	return err
}

func ask[T any](ctx context.Context, c *Client, question ipc.Call) (answer T, err error) {
	pending, err := c.startCall(ctx, question)
	if err != nil {
		return answer, err
	}
	defer c.endCall(pending)
	var text []byte
	for {
		part, err := c.nextPart(ctx, pending)
		if err == io.EOF {
			err = json.Unmarshal(text, &answer)
			return answer, err
		} else if err != nil {
			return answer, err
		}
		text = append(text, part...)
	}
}

func (c *Client) startCall(ctx context.Context, question ipc.Call) (*call, error) {
	if err := question.Check(); err != nil {
		return nil, err
	}
	if ctx.Err() != nil { // or a caller that retries would pile up abandoned calls
		return nil, withContext(ctx, errSilent)
	}
	text, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	defer c.flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusalLocked(); err != nil {
		return nil, err
	}
	if c.conn == nil {
		c.startRedialLocked()
		return nil, fmt.Errorf("%w: the connection to the agent was lost", ErrUnavailable)
	}
	// An old agent would ignore what it does not know, and break every holder, say.
	if c.socket != nil && c.socket.version < question.Version() {
		return nil, ErrOldAgent
	}
	pending := c.sendCallLocked(string(text))
	pending.stream = question.Method.IsStream()
	return pending, nil
}

// sendCallLocked leaves a call for the next flush. The call stays until it is
// answered, even if the caller gives up, so that its answer is read.
func (c *Client) sendCallLocked(text string) *call {
	pending := &call{id: c.session.Call(text), arrived: make(chan struct{}, 1)}
	c.calls[pending.id] = pending
	c.ensureReaderLocked()
	return pending
}

// steer tells the agent to go on with a stream, or to end it.
func (c *Client) steer(pending *call, method ipc.Method) {
	text, _ := json.Marshal(ipc.Call{Method: method, Call: pending.id})
	c.mu.Lock()
	if pending.end == nil {
		c.sendCallLocked(string(text)).abandoned = true
	}
	c.mu.Unlock()
	c.flush()
}

// nextPart waits for a piece of the answer. After the last it returns io.EOF.
func (c *Client) nextPart(ctx context.Context, pending *call) (string, error) {
	for {
		c.mu.Lock()
		parts, end := pending.parts, pending.end
		var part string
		if len(parts) > 0 {
			part, parts[0], pending.parts = parts[0], "", parts[1:]
			pending.taken++
		}
		c.mu.Unlock()
		switch {
		case len(parts) > 0:
			if pending.stream && pending.taken%ipc.MoreParts == 0 {
				c.steer(pending, ipc.CallMore)
			}
			return part, nil
		case end != nil:
			return "", end
		}
		select {
		case <-pending.arrived:
		case <-ctx.Done():
			return "", withContext(ctx, errSilent)
		}
	}
}

// endCall says that nobody wants the rest of an answer.
func (c *Client) endCall(pending *call) {
	c.mu.Lock()
	pending.abandoned, pending.parts = true, nil
	c.mu.Unlock()
	if pending.stream {
		c.steer(pending, ipc.CallCancel)
	}
}

// readLines passes each line of a stream to take, until that reports false or the stream ends.
func (c *Client) readLines(ctx context.Context, question ipc.Call, take func(line string) bool) error {
	pending, err := c.startCall(ctx, question)
	if err != nil {
		return err
	}
	defer c.endCall(pending)
	for begun := ""; ; {
		part, err := c.nextPart(ctx, pending)
		if err == io.EOF {
			return fmt.Errorf("%w: the agent's answer was cut short", ErrUnavailable)
		} else if err != nil {
			return err
		}
		part, begun = begun+part, ""
		for line := range strings.Lines(part) {
			line, whole := strings.CutSuffix(line, "\n")
			if !whole {
				begun = line
			} else if !take(line) {
				return nil
			}
		}
	}
}

func (c *Client) callEventLocked(pending *call, e *ipc.Event) {
	switch e.Kind {
	case ipc.Part, ipc.Result:
		if !pending.abandoned {
			pending.parts = append(pending.parts, e.Text)
		}
		if e.Kind == ipc.Result {
			pending.end = io.EOF
		}
	default:
		pending.end = failure(e.Kind, e.Text)
	}
	if pending.end != nil {
		delete(c.calls, e.ID)
	}
	pending.wake()
}

func (c *Client) failCallsLocked(err error) {
	for id, pending := range c.calls {
		delete(c.calls, id)
		pending.end = err
		pending.wake()
	}
}

func (pending *call) wake() {
	select {
	case pending.arrived <- struct{}{}:
	default:
	}
}
