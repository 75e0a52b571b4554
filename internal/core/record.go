package core

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// A claim that needs a record writes it once it has taken all its steps, and its client
// is told only when that is committed. Until the answer, or the next view, the node keeps
// the algorithm's lock, even if the client leaves: others may not see the record yet.
//
// A run is the work under a lock that has a record but no Owner. It keeps the lock after
// its release, until its outcome is committed too.

// RecordOwner returns the owner of the claim's record, or "" if it has none.
func (c *Claim) RecordOwner() string { return c.recordOwner }

// ownerOf names a run's record. All copies of a lock give the same name, and no user can.
func (s *Site) ownerOf(c *Claim) string {
	if !c.Request.IsRecorded() {
		return c.Request.Owner
	}
	unique := c.Hold.encode()
	if !c.canResume() {
		unique = fmt.Sprint(s.Members.ID(), s.incarnation, c.ID)
	}
	sum := sha256.Sum256([]byte(unique)) // the record is listed, and the hold is a secret
	return fmt.Sprintf("\x01%x", sum[:16])
}

func (c *Claim) isRun() bool { return c.recordOwner != "" && c.Request.Owner == "" }

// ledgerRequest returns what all requests about a claim's record have in common.
func (c *Claim) ledgerRequest(op ledger.Op) ledger.Request {
	r := ledger.Request{Op: op, Admin: c.Session.Admin}
	r.Names, r.Owner, r.Attempt, r.Identity = c.Request.Names(), c.recordOwner, c.Session.attempt, c.Session.Identity
	return r
}

func (c *Claim) period() ledger.Period {
	if c.Request.OncePer == 0 {
		return ledger.Period{}
	}
	return ledger.Period{Name: c.Request.Name, Length: c.Request.OncePer, Number: c.Request.Period}
}

// writeRequest adds all that a new record needs.
func (s *Site) writeRequest(c *Claim, op ledger.Op) ledger.Request {
	r, asked, by := c.ledgerRequest(op), &c.Request, &c.Session.Client
	if asked.Shared || asked.Limit > 0 {
		r.Mode = lock.Shared
	}
	r.Limit, r.Slot, r.Token, r.TTL = asked.Limit, c.Slot, c.Token, cmp.Or(asked.TTL, asked.HoldAtLeast)
	r.Grace, r.Lessee, r.OnFailure = asked.Grace, s.lessee(), asked.HoldOnFailure
	r.Period, r.Attempts = c.period(), asked.Attempts
	r.Maker = ledger.Maker{
		Identity: by.Identity, Host: by.Host, User: by.User, Label: asked.Label, Made: s.now.Micros,
		Program: cmp.Or(ipc.ProgramName(asked.Program), by.Program), PID: by.PIDOf(asked),
	}
	if p, ok := s.Members.Self(); ok {
		r.Member = s.view.Members[p].Name
	}
	return r
}

func (s *Site) lessee() membership.Lessee {
	return membership.Lessee{ID: s.Members.ID(), Incarnation: s.incarnation}
}

// admit lets in a claim that has taken all its steps, once it is recorded if it must be.
func (s *Site) admit(c *Claim) {
	switch {
	case c.recordOwner == "":
		s.grant(c)
	case s.isPeriodDone(c):
		s.refuse(c, ipc.Skipped, ledger.PeriodDone.String())
	case !s.Members.CanAgree(s.now.Lease) && !s.Members.FailingDisks().Empty(): // or the name would stay pinned
		s.refuse(c, ipc.Unavailable, s.explainUnrecorded())
	default:
		s.setState(c, Recording)
		s.limitWait(c)
		s.call(c, s.writeRequest(c, ledger.Write))
	}
}

func (s *Site) explainUnrecorded() string {
	const what = "it cannot be recorded on the disks of a majority"
	if failing := s.Members.FailingDisks(); !failing.Empty() {
		return fmt.Sprintf("%s, with a failing disk on %q", what, s.view.Names(failing))
	}
	return what + " in time"
}

func (s *Site) onWritten(c *Claim, a *ledger.Answer) {
	wanted, done := c.State == Recording, a.Result == ledger.Done
	switch {
	case wanted && done && !c.isRun():
		s.tellRecorded(c, a)
	case wanted && done && s.open:
		s.grant(c)
	case wanted && (done || a.Result == ledger.Void):
		s.takeBack(c)
		s.requeue(c)
	case wanted:
		s.refuseAs(c, a)
	default:
		s.takeBack(c)
		s.end(c)
	}
}

// takeBack ends whatever was recorded for a run that has not started. A hold that has an
// owner stays, since that owner may have been told of it through another node.
func (s *Site) takeBack(c *Claim) {
	if c.isRun() {
		s.Ledger.Submit(c.outcomeRequest(ledger.Unused), s.now.Lease)
	}
}

// requeue sends a claim that was waiting for the ledger back to its place in line.
func (s *Site) requeue(c *Claim) {
	if !c.Request.Try {
		s.clearDeadline(c)
	}
	c.keepsPlace = true
	s.park(c)
	s.collect()
	if s.serves(c) {
		s.enqueue(c)
	} else if s.turnsAway(c.Session) {
		s.refuse(c, ipc.Unavailable, leaving)
	}
}

func (s *Site) refuseAs(c *Claim, a *ledger.Answer) {
	kind, why := ipc.Refused, a.Result.String()
	switch a.Result {
	case ledger.PeriodDone:
		kind = ipc.Skipped
	case ledger.Exhausted:
		kind, why = ipc.Exhausted, explainExhausted(a.Starts)
	case ledger.Denied:
		kind = ipc.Denied
	case ledger.Full, ledger.Overloaded:
		kind = ipc.Unavailable
	}
	s.refuse(c, kind, why)
}

func (c *Claim) outcomeRequest(outcome ledger.Outcome) ledger.Request {
	r := c.ledgerRequest(ledger.Finish)
	r.Period, r.Outcome = c.period(), outcome
	return r
}

// recordOutcome is for a run whose client has released it.
func (s *Site) recordOutcome(c *Claim) {
	outcome := ledger.Failed
	if c.Outcome == ipc.Unused {
		outcome = ledger.Unused
	} else if c.Outcome == ipc.Done && !c.WasLost {
		outcome = ledger.Succeeded
	}
	s.hangUp(c)
	s.setState(c, Finishing)
	s.clearDeadline(c)
	s.limitWait(c)
	s.call(c, c.outcomeRequest(outcome))
}

func (s *Site) onOutcomeRecorded(c *Claim) {
	if c.Session.Version >= ipc.Version2 {
		s.tell(c.Session, ipc.Event{Kind: ipc.Ended, ID: c.clientID})
	}
	s.end(c)
}

// beginGrace is for a copy that ends without a release, whose command may still be
// stopping. It does nothing to a record that a later copy has taken over.
func (s *Site) beginGrace(c *Claim) {
	if c.Request.Grace > 0 {
		r := c.ledgerRequest(ledger.Finish)
		r.Outcome = ledger.Lost
		s.Ledger.Submit(r, s.now.Lease)
	}
}

// hasGrace reports whether a copy's record, if it has a grace, names this incarnation, and
// otherwise sees to it. Or the grace would begin when the earlier copy's node went down.
func (s *Site) hasGrace(c *Claim) bool {
	if c.Request.Grace == 0 || c.call == 0 && c.graceLessee == s.lessee() {
		return true
	}
	if c.call == 0 {
		r := c.ledgerRequest(ledger.Adopt)
		r.Lessee, c.graceLessee = s.lessee(), s.lessee()
		s.call(c, r)
	}
	return false
}

func (s *Site) onGraceAdopted(c *Claim, a *ledger.Answer) {
	if a.Result == ledger.Done {
		s.confirm(c)
	} else {
		s.refuse(c, ipc.Lost, "its grace could not be taken over: "+a.Result.String())
	}
}
