package core

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// A client that misses the news of a break would resume elsewhere. So every node is told,
// turns the receipt away for as long as it could be shown, and tells the others again
// on each new connection.

// breaks is the holds that were broken lately.
type breaks struct {
	until map[Hold]clock.Time
	order []Hold
}

func (s *Site) isBroken(hold Hold) bool { return s.now.Lease < s.breaks.until[hold] }

func (s *Site) spreadBreak(hold Hold, until clock.Time) {
	s.noteBreak(hold, until)
	if s.view != nil {
		s.sendBreak(s.otherMembers(), hold)
	}
}

func (s *Site) noteBreak(hold Hold, until clock.Time) {
	b := &s.breaks
	if _, known := b.until[hold]; !known {
		b.order = append(b.order, hold)
	}
	b.until[hold] = max(b.until[hold], until)
	for _, c := range s.copiesOf(hold) {
		if c.State >= Adopting {
			s.breakCopy(c)
		}
	}
}

func (s *Site) sendBreak(to lock.Set, hold Hold) {
	if left := s.breaks.until[hold].Sub(s.now.Lease); left > 0 {
		s.sendToAll(to, lock.Message{Kind: lock.Broken, Data: hold.encode(), Counter: uint32(left.Milliseconds())})
	}
}

func (s *Site) repeatBreaks(to lock.Peer) {
	var peer lock.Set
	peer.Add(to)
	for _, hold := range s.breaks.order {
		s.sendBreak(peer, hold)
	}
}

func (s *Site) onBroken(m *lock.Message) {
	if hold, ok := decodeHold(m.Data); ok {
		s.noteBreak(hold, s.now.Lease.Add(time.Duration(m.Counter)*time.Millisecond))
	}
}

func (s *Site) forgetBreaks() {
	for b := &s.breaks; len(b.order) > 0 && !s.isBroken(b.order[0]); b.order = b.order[1:] {
		delete(b.until, b.order[0])
	}
}
