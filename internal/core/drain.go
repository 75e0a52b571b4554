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
	// Newest first, so that nobody enters in the place of one just taken out.
	for _, c := range slices.Backward(slices.Collect(s.claims.All())) {
		switch {
		case !c.waits():
		case wish == membership.Leave:
			s.refuse(c, ipc.Unavailable, leaving)
		default:
			s.park(c)
		}
		s.collect()
	}
	s.finish()
}

// CancelDrain takes back a Drain for a leave that could not be agreed.
func (s *Site) CancelDrain(now Now) {
	s.begin(now)
	s.wish = membership.Serve
	for _, c := range slices.Collect(s.claims.All()) {
		if c.State == Parked && !c.Request.Try {
			s.enqueue(c)
			s.collect()
		}
	}
	s.finish()
}

// Wish returns what Drain was last given.
func (s *Site) Wish() membership.Wish { return s.wish }
