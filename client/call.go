package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ralock/ralock/internal/clock/boottime"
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
	pending, err := c.startCall(ctx, question)
	if err == nil {
		c.endCall(pending)
	}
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

// isQuestion reports whether a call changes nothing, and so may be repeated.
func isQuestion(method ipc.Method) bool {
	switch method {
	case ipc.CallSync, ipc.CallStatus, ipc.CallMembers, ipc.CallLocks, ipc.CallList, ipc.CallWatch, ipc.CallHistory:
		return true
	}
	return false
}

// startCall returns a call whose answer has begun. A question that is lost with its
// connection, or that an unfit member fails, goes on the next one. An order does not,
// since it may have been carried out.
func (c *Client) startCall(ctx context.Context, question ipc.Call) (*call, error) {
	const mostTries = 3
	if err := question.Check(); err != nil {
		return nil, err
	}
	if !isQuestion(question.Method) {
		if err := c.prepareOrder(ctx); err != nil {
			return nil, err
		}
	}
	for try := 1; ; try++ {
		pending, err := c.sendCall(ctx, question)
		if err != nil {
			return nil, err
		}
		err = c.awaitPart(ctx, pending)
		if err == nil || err == io.EOF {
			return pending, nil
		}
		c.endCall(pending)
		if !isQuestion(question.Method) || !errors.Is(err, ErrUnavailable) || try == mostTries {
			return nil, err
		}
		if !errors.As(err, new(brokenError)) && !c.moveIfRestless(ctx) {
			return nil, err
		}
	}
}

// prepareOrder keeps an order from being lost to a member that failed while the client was idle.
func (c *Client) prepareOrder(ctx context.Context) error {
	c.mu.Lock()
	isRemote := c.redial.remote
	c.mu.Unlock()
	if !isRemote {
		return nil
	}
	if err := c.Sync(ctx); err != nil {
		return err
	}
	c.moveIfRestless(ctx) // if there is no better member, this one must do
	return nil
}

// sendCall waits for one dial, if there is no connection.
func (c *Client) sendCall(ctx context.Context, question ipc.Call) (*call, error) {
	if ctx.Err() != nil { // or a caller that retries would pile up abandoned calls
		return nil, withContext(ctx, errSilent)
	}
	defer c.flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUpLocked() // an idle client has not seen its connection end
	var err error
	if c.conn == nil && !c.closed {
		err = c.awaitDialLocked(ctx)
	}
	switch err := cmp.Or(c.refusalLocked(), err); {
	case err != nil:
		return nil, err
	case c.conn == nil:
		return nil, brokenError("the agent went away")
	case c.socket != nil && c.socket.node.Version < question.Version():
		return nil, ErrOldAgent // it would ignore what it does not know, and break every holder, say
	}
	return c.sendCallLocked(question)
}

// sendCallLocked leaves a call for the next flush. The call stays until it is
// answered, even if the caller gives up, so that its answer is read.
func (c *Client) sendCallLocked(question ipc.Call) (*call, error) {
	now := boottime.Now()
	pending := &call{stream: question.Method.IsStream(), arrived: make(chan struct{}, 1)}
	if question.Method == ipc.CallSync && (c.socket == nil || c.socket.node.Version >= ipc.Version2) {
		pending.id = c.session.Sync(now)
	} else {
		text, err := json.Marshal(question)
		if err != nil {
			return nil, err
		}
		c.session.SetCalls(true, now)
		pending.id = c.session.Call(string(text))
	}
	c.calls[pending.id] = pending
	c.followLocked(now)
	return pending, nil
}

// steer tells the agent to go on with a stream, or to end it.
func (c *Client) steer(pending *call, method ipc.Method) {
	c.mu.Lock()
	if pending.end == nil {
		steering, _ := c.sendCallLocked(ipc.Call{Method: method, Call: pending.id}) // it has nothing that JSON refuses
		steering.abandoned = true
		c.ensureReaderLocked()
	}
	c.mu.Unlock()
	c.flush()
}

// awaitPart waits until a piece of the answer is there. After the last it returns io.EOF.
func (c *Client) awaitPart(ctx context.Context, pending *call) error {
	c.readUntil(ctx, func() bool { return len(pending.parts) > 0 || pending.end != nil })
	for {
		c.mu.Lock()
		parts, end := len(pending.parts), pending.end
		c.mu.Unlock()
		switch {
		case parts > 0:
			return nil
		case end != nil:
			return end
		}
		select {
		case <-pending.arrived:
		case <-ctx.Done():
			return withContext(ctx, errSilent)
		}
	}
}

// nextPart takes the piece that awaitPart waits for.
func (c *Client) nextPart(ctx context.Context, pending *call) (string, error) {
	if err := c.awaitPart(ctx, pending); err != nil {
		return "", err
	}
	c.mu.Lock()
	part := pending.parts[0]
	pending.parts[0], pending.parts = "", pending.parts[1:]
	pending.taken++
	c.mu.Unlock()
	if pending.stream && pending.taken%ipc.MoreParts == 0 {
		c.steer(pending, ipc.CallMore)
	}
	return part, nil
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
		c.session.SetCalls(len(c.calls) > 0, boottime.Now())
	}
	pending.wake()
}

func (c *Client) failCallsLocked(err error) {
	for id, pending := range c.calls {
		delete(c.calls, id)
		pending.end = err
		pending.wake()
	}
	c.session.SetCalls(false, boottime.Now())
}

func (pending *call) wake() {
	select {
	case pending.arrived <- struct{}{}:
	default:
	}
}
