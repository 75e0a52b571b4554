package core

import (
	"cmp"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

func (s *Site) setDeadline(c *Claim, t clock.Time) {
	c.Deadline, s.deadline = t, min(s.deadline, t)
	s.hasTries = s.hasTries || c.State == Waiting || c.State == Parked
	if !c.timedLink.Listed() {
		s.timed.Push(&c.timedLink)
	}
}

// sweep checks the claims that have a deadline, if any of them can be affected:
// a deadline has come, or there are tries, which also depend on the node's health.
func (s *Site) sweep() {
	if s.now.Lease < s.deadline && !s.hasTries {
		return
	}
	s.deadline, s.hasTries = clock.Never, false
	troubled := s.troubled()
	for _, c := range slices.Collect(s.timed.All()) {
		if s.check(c, troubled); c.timedLink.Listed() {
			s.setDeadline(c, c.Deadline)
		}
	}
}

func (s *Site) check(c *Claim, troubled bool) {
	if !c.timedLink.Listed() {
		return
	}
	due := s.now.Lease >= c.Deadline
	switch {
	case c.State == Revoked || c.State == Kept:
		if due {
			s.end(c)
		}
	case due || c.lastLook && troubled:
		problem, _ := s.Problem(s.now.Lease)
		s.fail(c, ipc.Unavailable, cmp.Or(problem, "the other members did not answer in time"))
	case c.State == Parked && !troubled && s.wish == membership.Serve:
		s.enqueue(c)
	}
	s.drain()
}
