package node

import (
	"iter"
	"slices"
	"sync"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/wire"
)

// handler is the REQUEST handler or the REPLY handler: a goroutine that takes
// the peers' frames of its kind, and gives each batch one step.
//
// A link's reader switches straight to it, as to a coroutine. Through a channel,
// Go would wake a second thread for each batch, which takes longer than the batch.
type handler struct {
	wants func(wire.Frame) bool

	mu     sync.Mutex // one reader at a time
	resume func() (struct{}, bool)
	peer   *wire.Identity
	frames []wire.Frame
}

func isRequest(f wire.Frame) bool {
	return f.Class == wire.LockFrame && !f.Lock.Kind.IsAnswer() || f.Class == wire.MemberFrame && !f.Member.Kind.IsAnswer()
}

func isReply(f wire.Frame) bool {
	return f.Class == wire.LockFrame && f.Lock.Kind.IsAnswer() || f.Class == wire.MemberFrame && f.Member.Kind.IsAnswer()
}

// startHandler starts a handler, which ends with the node.
func (n *Node) startHandler(wants func(wire.Frame) bool) *handler {
	h := &handler{wants: wants}
	h.mu.Lock() // until it can be resumed
	// A coroutine belongs to its maker's thread if that is locked, as it is during
	// init. So the goroutine that called Start neither makes it nor stops it.
	n.tasks.Go(func() {
		var stop func()
		h.resume, stop = iter.Pull(func(pause func(struct{}) bool) {
			for more := true; more; more = pause(struct{}{}) {
				n.handle(h)
			}
		})
		h.mu.Unlock()

		<-n.ctx.Done()
		h.mu.Lock()
		defer h.mu.Unlock()
		stop()
	})
	return h
}

// offer returns once the handler has dealt with the frames that are its own.
func (h *handler) offer(peer *wire.Identity, frames []wire.Frame) {
	if first := slices.IndexFunc(frames, h.wants); first >= 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.peer, h.frames = peer, frames[first:]
		h.resume()
	}
}

func (n *Node) handle(h *handler) {
	n.step(func(now core.Now) {
		for i := range h.frames {
			if h.wants(h.frames[i]) {
				n.receiveLocked(h.peer, &h.frames[i], now)
			}
		}
	})
}
