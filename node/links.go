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

func (l links) Connected(peer *wire.Identity) {
	l.n.log.Debug().Str("address", peer.Addr).Msg("link up")
	l.n.step(func(now core.Now) { l.n.site.Connected(peer.ID, now) })
}

func (l links) Disconnected(peer *wire.Identity, cause error) {
	l.n.log.Debug().Str("address", peer.Addr).Err(cause).Msg("link down")
	l.n.suspect(peer.ID)
}

func (l links) Cloned() {
	l.n.step(func(core.Now) { l.n.failLocked(fmt.Errorf("%w: %v", membership.ErrCopied, wire.ErrClone)) })
}

func (l links) Receive(peer *wire.Identity, frames []wire.Frame) {
	l.n.replies.offer(peer, frames) // first, since a client may be waiting for just that
	l.n.requests.offer(peer, frames)
	for i := range frames {
		switch f := &frames[i]; f.Class {
		case wire.QueryFrame:
			l.n.answerSurvey(peer.ID, f.Survey)
		case wire.AnswerFrame:
			l.n.collectSurvey(peer.ID, f.Survey)
		}
	}
}

func (n *Node) receiveLocked(peer *wire.Identity, f *wire.Frame, now core.Now) {
	view := n.site.Members.View()
	switch {
	case view != nil && peer.Cluster != 0 && peer.Cluster != view.Cluster:
		// A joiner was given sponsors from two clusters, and the other answered first.
	case f.Class == wire.LockFrame:
		n.site.Receive(&core.Message{Peer: peer.ID, Epoch: f.Epoch, Message: f.Lock}, now)
	case f.Member.View != nil && core.CheckAlgorithm(f.Member.View.Algorithm) != nil:
		n.failLocked(fmt.Errorf("the cluster uses the algorithm %q; upgrade this agent", f.Member.View.Algorithm))
	default:
		n.site.Update(now, func(m *membership.Machine, t clock.Time) { m.Receive(peer.ID, f.Member, t) })
	}
}

func (n *Node) suspect(id membership.ID) {
	n.update(func(m *membership.Machine, now clock.Time) { m.Suspect(id, now) })
}
