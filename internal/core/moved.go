package core

import (
	"encoding/binary"
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// A lock whose client can resume may be in use on another node, confirmed in a view that
// this node has not heard of. In the views before that, only the copy here keeps others
// out. So, unless its client releases it, a copy is freed only in a view that is known to
// be new enough:
//
//   - on Moved, which the new node sends in its view once the client has switched over;
//   - or when the client's lease has ended, and the view was still the newest after that.
//
// A suspended node waits for one more view. In this one, the algorithm may have granted the
// name to a waiter before the new copy was made, and only this node's account bars it.

// Hold names a lock across all its copies. Whoever knows it can free the lock, so it
// is never shown. It is zero if the client cannot resume.
type Hold struct{ Client, Claim uint64 }

const holdSize = 16

func (h Hold) encode() string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, h.Client), h.Claim))
}

func decodeHold(data string) (h Hold, ok bool) {
	if len(data) != holdSize {
		return h, false
	}
	return Hold{binary.BigEndian.Uint64([]byte(data[:8])), binary.BigEndian.Uint64([]byte(data[8:]))}, true
}

func (c *Claim) canResume() bool { return c.Hold.Client != 0 }

// copiesOf returns this node's claims for a hold.
func (s *Site) copiesOf(hold Hold) (copies []*Claim) {
	for _, session := range s.sessions[hold.Client] {
		if c := session.claims[hold.Claim]; c != nil {
			copies = append(copies, c)
		}
	}
	return copies
}

// announceMove has every node free a lock's copies from the client's earlier connections.
func (s *Site) announceMove(session *Session, id uint64, unstarted bool) {
	hold := Hold{session.clientID, id}
	switch {
	case session.clientID == 0 || s.view == nil:
	case unstarted:
		s.spreadVoid(hold, session.attempt)
	default:
		m := lock.Message{Kind: lock.Moved, Data: hold.encode(), Behind: session.attempt}
		s.sendToAll(s.otherMembers(), m)
		s.onMoved(&m)
		if c := session.claims[id]; c != nil {
			s.reviewOwn(c) // its record may have been broken while it was on its way
		}
	}
}

func (s *Site) otherMembers() lock.Set {
	return lock.FirstPeers(len(s.view.Members)).Minus(s.selfSet())
}

func (s *Site) onMoved(m *lock.Message) {
	hold, _ := decodeHold(m.Data)
	for _, c := range s.copiesOf(hold) {
		switch {
		case c.Session.attempt >= m.Behind:
		case !c.Holds():
			s.end(c)
		default:
			s.note(Moved, c)
			s.beginGrace(c)
			c.mayHaveMoved = true
			s.end(c)
		}
		s.collect()
	}
}

// lapse deals with a lock whose client must have stopped by now, unless it has moved.
func (s *Site) lapse(c *Claim) {
	if !c.canResume() {
		s.noteLoss(c)
		s.abandon(c)
		return
	}
	s.clearDeadline(c)
	s.setState(c, Lapsed)
	c.Deadline, c.mayHaveMoved = s.now.Lease, true
	s.lapsed.Push(&c.stateLink)
}

// freeLapsed frees the copies that lapsed while the view was the newest.
func (s *Site) freeLapsed() {
	if s.lapsed.Front() == nil {
		return
	}
	newestAt := s.Members.NewestAt(s.now.Lease)
	for c := s.lapsed.Front(); c != nil && c.Deadline <= newestAt; c = s.lapsed.Front() {
		s.noteLoss(c)
		s.abandon(c)
		s.collect()
	}
}

// spend keeps a copy that a suspended node has no more use for until the next view.
func (s *Site) spend(c *Claim) {
	s.clearDeadline(c)
	s.setState(c, Spent)
	c.Deadline = s.now.Lease
	s.spent.Push(&c.stateLink)
}

// askToFreeSpent asks for a view, after a pause in which more copies can gather.
func (s *Site) askToFreeSpent() {
	if c := s.spent.Front(); c != nil && s.now.Lease.Sub(c.Deadline) >= s.timing().Beat() {
		s.Members.NeedView(s.now.Lease)
	}
}

func (s *Site) freeSpent() {
	for _, c := range slices.Collect(s.spent.All()) {
		s.end(c)
		s.collect()
	}
}
