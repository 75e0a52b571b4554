package node

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/ralock/ralock/internal/ipc"
)

// partSize is about the most of a long answer that waits for a client to read it.
const partSize = 32 << 10

// reply is the way back to a caller. A long answer goes in parts, each made only
// once there is room for it, so a client that does not read costs next to nothing.
type reply struct {
	session *session
	id      uint64
	ctx     context.Context // ends when the caller has gone or cancelled
	cancel  context.CancelFunc

	// A client must go on reading its socket for its leases' sake, so a stream
	// also counts the parts that the client has asked for.
	stream  bool
	credit  atomic.Int64
	allowed chan struct{}
	sent    int // parts
}

func (r *reply) open(stream bool) {
	r.ctx, r.cancel = context.WithCancel(r.session.callsCtx)
	r.stream, r.allowed = stream, make(chan struct{}, 1)
	r.credit.Store(ipc.FirstParts)
}

func (r *reply) allow(parts int64) {
	r.credit.Add(parts)
	select {
	case r.allowed <- struct{}{}:
	default:
	}
}

// blocked returns nil if there is room for a part, and otherwise what to wait for.
func (r *reply) blocked() <-chan struct{} {
	if r.stream && r.credit.Load() <= 0 {
		return r.allowed
	}
	if out := r.session.out; out != nil {
		return out.Full()
	}
	return nil
}

func (r *reply) awaitRoom(ctx context.Context) error {
	for change := r.blocked(); change != nil && ctx.Err() == nil; change = r.blocked() {
		select {
		case <-change:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// sendPaced sends text as room appears. After an error, some may have been sent.
func (r *reply) sendPaced(ctx context.Context, text string) error {
	for text != "" {
		if err := r.awaitRoom(ctx); err != nil {
			return err
		}
		// All of a client's calls see the same room, and only one may take it.
		if err := r.session.turn.acquire(ctx); err != nil {
			return err
		}
		if r.blocked() == nil {
			text = r.sendPart(text, partSize)
		}
		r.session.turn.release()
	}
	return nil
}

// send sends text at once.
func (r *reply) send(text string) {
	for text != "" {
		text = r.sendPart(text, ipc.MaxText)
	}
}

// sendPart sends up to size bytes. It splits no character, nor a stream's line that fits.
func (r *reply) sendPart(text string, size int) (rest string) {
	size = min(len(text), size)
	if end := strings.LastIndexByte(text[:size], '\n'); r.stream && end >= 0 {
		size = end + 1
	}
	for size < len(text) && !utf8.RuneStart(text[size]) {
		size--
	}
	r.credit.Add(-1)
	r.sent++
	r.session.tell(&ipc.Event{Kind: ipc.Part, ID: r.id, Text: text[:size]})
	return text[size:]
}

// finish ends the call with the last of its answer, or else with an error.
func (r *reply) finish(last string, err error) {
	if err == nil {
		for len(last) > ipc.MaxText {
			last = r.sendPart(last, ipc.MaxText)
		}
		r.session.tell(&ipc.Event{Kind: ipc.Result, ID: r.id, Text: last})
		return
	}
	kind, why := ipc.Refused, err.Error()
	switch {
	case errors.Is(err, context.Canceled):
		kind, why = ipc.Unavailable, "the agent is stopping, or the call was cancelled"
	case errors.As(err, new(unavailable)):
		kind = ipc.Unavailable
	case errors.As(err, new(denied)) && r.session.Version >= ipc.Version2:
		kind = ipc.Denied
	}
	r.session.tell(&ipc.Event{Kind: kind, ID: r.id, Text: strings.ToValidUTF8(why[:min(len(why), 4096)], "")})
}
