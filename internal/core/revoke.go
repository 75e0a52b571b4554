package core

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// RevokeAll takes every lock from its client, as the end of a lease would.
func (s *Site) RevokeAll(why string, now Now) {
	s.begin(now)
	for _, c := range s.Claims("") {
		s.revoke(c, why)
	}
	s.finish()
}

// Break revokes one lock, for an operator. A client that runs a program cannot always stop
// it, and may be dead while it lives on; such a lock is freed only by its release.
func (s *Site) Break(c *Claim, now Now) {
	s.begin(now)
	awaitsRelease := c.State == Held && c.Request.Program != ""
	if c.State != Revoked {
		s.revoke(c, "an operator broke it")
	}
	if awaitsRelease {
		s.setDeadline(c, clock.Never)
	}
	s.finish()
}

func (s *Site) revoke(c *Claim, why string) {
	switch c.State {
	case Held, Orphaned:
		// The client hears this before any later lease, which therefore does not cover c.
		s.setState(c, Revoked)
		s.noteLoss(c)
		s.tell(c.Session, ipc.Event{Kind: ipc.Lost, ID: c.clientID, Text: why})
		s.setDeadline(c, c.Session.promised)
	case Revoked:
		s.setDeadline(c, min(c.Deadline, c.Session.promised))
	case Kept:
		s.end(c)
		s.collect()
	}
}

func (s *Site) noteLoss(c *Claim) {
	if c.Holds() && !c.WasLost {
		c.WasLost = true
		s.note(Lost, c)
	}
}
