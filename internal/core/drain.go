package core

import (
	"slices"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

const leaving = "this node is leaving the cluster"

// Drain takes no more requests, and consents to the wish once the holders are
// gone. Waiters outlast a stop, since the node may be restarting.
func (s *Site) Drain(wish membership.Wish, now Now) {
	s.begin(now)
	s.wish = wish
	s.parkUnserved()
	s.follow()
}

// CancelDrain takes back a Drain for a leave that could not be agreed.
func (s *Site) CancelDrain(now Now) {
	s.begin(now)
	s.wish, s.evicting = membership.Serve, false
	s.enqueueParked()
	s.confirmAll()
	s.follow()
}

// isDrained reports whether no client can be working under this node's lease, or about to.
func (s *Site) isDrained() bool {
	return s.working == 0 || s.evicting && s.working == s.counts[Adopting]
}

// serves reports whether the node would let a waiter in.
func (s *Site) serves(c *Claim) bool {
	return s.wish == membership.Serve && (!s.restart.wanted || c.canResume())
}

// turnsAway reports whether waiting is no use to a client. One that can move finds another member.
func (s *Site) turnsAway(session *Session) bool {
	return s.wish == membership.Leave && (!session.Remote || session.clientID == 0)
}

func (s *Site) parkUnserved() {
	// Newest first, so that nobody enters in the place of one just taken out.
	for _, c := range slices.Backward(slices.Collect(s.claims.All())) {
		switch {
		case !c.waits() || s.serves(c):
		case s.turnsAway(c.Session):
			s.refuse(c, ipc.Unavailable, leaving)
		default:
			s.park(c)
		}
		s.collect()
	}
}

func (s *Site) enqueueParked() {
	for _, c := range slices.Collect(s.claims.All()) {
		if c.State == Parked && !c.Request.Try && s.serves(c) {
			s.enqueue(c)
			s.collect()
		}
	}
}

// Wish returns what Drain was last given.
func (s *Site) Wish() membership.Wish { return s.wish }
