package core

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Two kinds of news must reach a node even if it is cut off for a while. A client that misses a
// break would resume there. And a waiter that its client has left behind would be granted there
// later, and write a record that nobody wants. So every node remembers such a hold as void for
// as long as its client could be served, and tells the others again on each new connection.

// void covers a hold's copies of the attempts below one.
type void struct {
	below uint64
	until clock.Time
}

// broken is the attempt that makes a void an operator's break. Any other is for copies that were never used.
const broken = math.MaxUint64

// voids is the holds that were made void lately.
type voids struct {
	of       map[Hold]void
	order    []Hold
	reviewAt clock.Time
}

// maxVoids is enough for all of a member's waiters to move. Past it, only breaks are remembered and passed on.
const maxVoids = MaxLocks

func (s *Site) voidOf(hold Hold) void {
	if v := s.voids.of[hold]; s.now.Lease < v.until {
		return v
	}
	return void{}
}

func (s *Site) spreadVoid(hold Hold, below uint64) {
	s.noteVoid(hold, void{below, s.now.Lease.Add(2 * s.timing().Lease)})
	if s.view != nil {
		s.sendVoid(s.otherMembers(), hold)
	}
}

func (s *Site) noteVoid(hold Hold, v void) {
	if before, known := s.voids.of[hold]; known {
		s.voids.of[hold] = void{max(before.below, v.below), max(before.until, v.until)}
	} else if len(s.voids.order) < maxVoids || v.below == broken {
		s.voids.of[hold], s.voids.order = v, append(s.voids.order, hold)
	}
	for _, c := range s.copiesOf(hold) {
		switch {
		case v.below == broken && c.State >= Adopting:
			s.breakCopy(c)
		case v.below != broken && c.Session.attempt < v.below:
			s.release(c, ipc.Unused)
			s.collect()
		}
	}
}

// isLeftBehind reports whether a request has arrived after the news that its client has moved on.
func (s *Site) isLeftBehind(c *Claim) bool {
	if len(s.voids.order) == 0 {
		return false
	}
	v := s.voidOf(c.Hold)
	return v.below != broken && c.Session.attempt < v.below
}

// doubtWaiters is for a node that has just become active, and so may have missed a void. It
// turns away the waiters that would write a record for a client on another machine. A client
// that is still there takes that for a grant that it never saw, and asks again.
func (s *Site) doubtWaiters() {
	for _, c := range slices.Collect(s.claims.All()) {
		acquires := c.waits() || c.State == Asking && c.op == ipc.OpAcquire
		if acquires && c.recordOwner != "" && c.canResume() && !c.Session.Direct {
			s.refuse(c, ipc.Lost, "this node was out of touch")
			s.collect()
		}
	}
}

func (s *Site) sendVoid(to lock.Set, hold Hold) {
	if v := s.voidOf(hold); v.below != 0 {
		left := uint32(v.until.Sub(s.now.Lease).Milliseconds())
		s.sendToAll(to, lock.Message{Kind: lock.Void, Data: hold.encode(), Behind: v.below, Counter: left})
	}
}

func (s *Site) repeatVoids(to lock.Peer) {
	var peer lock.Set
	peer.Add(to)
	for _, hold := range s.voids.order {
		s.sendVoid(peer, hold)
	}
}

// tellNewcomersOfVoids is for the members that a view has added, whose links may be older than that.
func (s *Site) tellNewcomersOfVoids(before *membership.View) {
	if before == nil {
		return
	}
	for p := range s.otherMembers().All() {
		if _, known := before.Find(s.view.Members[p].ID); !known {
			s.repeatVoids(p)
		}
	}
}

func (s *Site) onVoid(m *lock.Message) {
	if hold, ok := decodeHold(m.Data); ok {
		s.noteVoid(hold, void{m.Behind, s.now.Lease.Add(time.Duration(m.Counter) * time.Millisecond)})
	}
}

// forgetVoids looks at all of them every beat, since their ends are in no order.
func (s *Site) forgetVoids() {
	v := &s.voids
	if len(v.order) == 0 || s.now.Lease < v.reviewAt {
		return
	}
	v.reviewAt = s.now.Lease.Add(s.timing().Beat())
	maps.DeleteFunc(v.of, func(_ Hold, one void) bool { return one.until <= s.now.Lease })
	v.order = slices.DeleteFunc(v.order, func(hold Hold) bool { return v.of[hold] == void{} })
}
