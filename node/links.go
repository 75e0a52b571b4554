package node

import (
	"fmt"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// links is the node as the mesh sees it.
type links struct{ n *Node }

var _ wire.DialHandler = links{}

func (l links) Connected(peer *wire.Identity) {
	l.n.log.Debug().Str("address", peer.Addr).Msg("link up")
	l.n.apply(func(now core.Now) { l.n.site.Connected(peer.ID, now) })
}

func (l links) Disconnected(peer *wire.Identity, cause error) {
	l.n.log.Debug().Str("address", peer.Addr).Err(cause).Msg("link down")
	l.n.update(func(m *membership.Machine, now clock.Time) { m.Suspect(peer.ID, now) })
}

func (l links) Refused(peer membership.ID) { l.n.accuse(peer) }

func (l links) Dialed() { l.n.update((*membership.Machine).Dialed) }

func (l links) Cloned() {
	l.n.apply(func(core.Now) { l.n.failLocked(fmt.Errorf("%w: %v", membership.ErrCopied, wire.ErrClone)) })
}

// Receive passes on a peer's frames in order, each stretch of one kind at once.
func (l links) Receive(peer *wire.Identity, frames []wire.Frame) {
	n := l.n
	for len(frames) > 0 {
		in, count := n.inboxFor(&frames[0]), 1
		for in != nil && count < len(frames) && n.inboxFor(&frames[count]) == in {
			count++
		}
		if in != nil {
			in.deliver(peer, frames[:count])
		} else {
			n.receiveQuestion(peer.ID, &frames[0])
		}
		frames = frames[count:]
	}
}

// inboxFor returns the inbox of a frame's handler, or nil if it is not for the state machine.
func (n *Node) inboxFor(f *wire.Frame) *inbox {
	switch {
	case f.Class == wire.LockFrame && f.Lock.Kind.IsAnswer(), f.Class == wire.MemberFrame && f.Member.Kind.IsAnswer(),
		f.Class == wire.LedgerFrame && f.Ledger.Kind.IsAnswer():
		return &n.replies
	case f.Class == wire.LockFrame, f.Class == wire.MemberFrame, f.Class == wire.LedgerFrame:
		return &n.requests
	}
	return nil
}

func (n *Node) accuse(id membership.ID) {
	n.update(func(m *membership.Machine, now clock.Time) { m.Accuse(id, now) })
}
