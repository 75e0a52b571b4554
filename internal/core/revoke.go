package core

import (
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

const brokenByOperator = "an operator broke it"

// RevokeAll takes every lock from its client, as the end of a lease would. A client that
// can move to another member is only disconnected, and has the rest of its lease for that.
func (s *Site) RevokeAll(why string, now Now) {
	s.begin(now)
	s.evicting = true // or one that has nowhere else to go would come straight back
	for session := range s.remote.All() {
		if session.clientID != 0 {
			s.drop(session, why)
		}
	}
	for _, c := range slices.Collect(s.claims.All()) {
		if !c.Session.Remote || !c.canResume() {
			s.dismiss(c, why)
		}
	}
	s.finish()
}

// Break revokes one lock, for an operator, with all its copies on every node.
func (s *Site) Break(c *Claim, now Now) {
	s.begin(now)
	s.breakLock(c)
	s.finish()
}

func (s *Site) breakLock(c *Claim) {
	if c.canResume() {
		s.spreadVoid(c.Hold, broken)
	} else {
		s.breakCopy(c)
	}
}

// breakCopy revokes a lock. A client that runs a program cannot always stop it, and may be
// dead while it lives on; such a lock is freed only by its release.
func (s *Site) breakCopy(c *Claim) {
	awaitsRelease := c.State == Held && c.Request.Program != ""
	if c.State != Revoked {
		s.dismiss(c, brokenByOperator)
	}
	if awaitsRelease {
		s.setDeadline(c, clock.Never)
	}
}

// dismiss revokes a lock, and also turns away one that is about to be granted or confirmed.
func (s *Site) dismiss(c *Claim, why string) {
	switch c.State {
	case Recording:
		s.refuse(c, ipc.Unavailable, why)
	case Adopting:
		s.refuse(c, ipc.Lost, why)
	default:
		s.revoke(c, why)
	}
	s.collect()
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
	}
}

func (s *Site) noteLoss(c *Claim) {
	if c.Holds() && !c.WasLost {
		c.WasLost = true
		s.note(Lost, c)
	}
}
