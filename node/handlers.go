package node

import (
	"fmt"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/wire"
)

// requestHandler takes what peers ask of this node: a REQUEST for a lock, a lease,
// a vote, or that it install a view. The state machine answers, or defers.
func (n *Node) requestHandler() {
	for from, frames := range n.requests.all {
		n.applyFor(from, func(now core.Now) {
			for i := range frames {
				if f := &frames[i]; f.Class == wire.LockFrame {
					n.site.Receive(n.lockMessageLocked(from, f), now)
				} else if f.Class == wire.LedgerFrame {
					n.site.ReceiveLedger(from.ID, f.Ledger, now)
				} else if view := f.Member.View; view != nil && core.CheckAlgorithm(view.Algorithm) != nil {
					n.failLocked(fmt.Errorf("the cluster uses the algorithm %q; upgrade this agent", view.Algorithm))
				} else {
					n.site.ReceiveMember(from.ID, f.Member, now)
				}
			}
		})
	}
}

// replyHandler takes the answers to what this node has asked. The last REPLY that a
// waiter lacks lets it in, and a majority of acknowledgements extends the lease.
func (n *Node) replyHandler() {
	for from, frames := range n.replies.all {
		n.applyFor(from, func(now core.Now) {
			for i := range frames {
				if f := &frames[i]; f.Class == wire.LockFrame {
					n.site.Receive(n.lockMessageLocked(from, f), now)
				} else if f.Class == wire.LedgerFrame {
					n.site.ReceiveLedger(from.ID, f.Ledger, now)
				} else {
					n.site.ReceiveMember(from.ID, f.Member, now)
				}
			}
		})
	}
}

// applyFor applies a peer's frames. A joiner that was given sponsors from two
// clusters stays with the one that answered first, and ignores the other.
func (n *Node) applyFor(peer *wire.Identity, event func(core.Now)) {
	n.apply(func(now core.Now) {
		if view := n.site.Members.View(); view == nil || peer.Cluster == 0 || peer.Cluster == view.Cluster {
			event(now)
		}
	})
}

// lockMessageLocked returns a message that is good until the next call.
func (n *Node) lockMessageLocked(from *wire.Identity, f *wire.Frame) *core.Message {
	n.incoming = core.Message{Peer: from.ID, Epoch: f.Epoch, Message: f.Lock}
	return &n.incoming
}

// inbox hands frames from the links' readers to a handler. A reader waits until its
// frames are handled, so one peer's messages keep their order across both handlers.
type inbox struct {
	deliveries chan delivery
	handled    chan struct{}
}

type delivery struct {
	from   *wire.Identity
	frames []wire.Frame
}

func newInbox() inbox { return inbox{make(chan delivery), make(chan struct{})} }

// deliver returns once the frames have been handled.
func (in inbox) deliver(from *wire.Identity, frames []wire.Frame) {
	in.deliveries <- delivery{from, frames}
	<-in.handled
}

// all yields each delivery, until the inbox is closed.
func (in inbox) all(yield func(*wire.Identity, []wire.Frame) bool) {
	for d := range in.deliveries {
		more := yield(d.from, d.frames)
		in.handled <- struct{}{}
		if !more {
			return
		}
	}
}

// close ends the handler. No link may be left to deliver anything.
func (in inbox) close() { close(in.deliveries) }
