package core

import (
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
)

// A hold that has an owner is acquired like a lock, and then is only its record. Renewing
// and releasing it need no lock, so those claims only ever ask the ledger.

// askLedger starts an extend or an end.
func (s *Site) askLedger(session *Session, m *ipc.Command) {
	c := s.newClaim(session, m)
	if c == nil {
		return
	}
	r := c.ledgerRequest(ledger.Renew)
	r.TTL = m.Request.TTL
	if m.Op == ipc.OpEnd {
		r.Op, r.Revision = ledger.End, ledger.Revision(m.Revision)
	}
	// This node's copy gives as good a revision to try as the keeper would.
	record, _ := s.Ledger.Find(m.Request.Name, r.Owner)
	if m.Op == ipc.OpEnd && m.Revision == (ipc.Revision{}) && record != nil && session.May(record.Identity) {
		s.tellRecorded(c, &ledger.Answer{Revision: record.Revision})
		return
	}
	s.setState(c, Asking)
	s.limitWait(c)
	s.call(c, r)
}

func (s *Site) onOwnerAnswer(c *Claim, a *ledger.Answer) {
	switch {
	case c.op == ipc.OpEnd && (a.Result == ledger.Done || a.Result == ledger.None):
		s.refuse(c, ipc.Ended, "")
	case a.Result == ledger.Done || a.Result == ledger.Stale:
		s.tellRecorded(c, a)
	case a.Result != ledger.None:
		s.refuseAs(c, a)
	case c.op == ipc.OpExtend:
		s.refuse(c, ipc.Lost, "that owner does not hold it")
	default: // the record that it meant to take again has ended
		s.requeue(c)
	}
}

func (s *Site) tellRecorded(c *Claim, a *ledger.Answer) {
	s.tell(c.Session, ipc.Event{
		Kind: ipc.Recorded, ID: c.clientID, Token: a.Token, Revision: ipc.Revision(a.Revision), Left: a.Left,
		Slot: a.Slot, HasSlot: c.Request.Limit > 0,
	})
	s.end(c)
}

// A waiter must never stand in line behind someone who waits for that waiter's own record.
// So an owner that has the name takes it again without the lock, and a run that asks again
// ends what its earlier attempts have left.

// watchOwn starts looking for such a record.
func (s *Site) watchOwn(c *Claim) {
	if c.isRun() && c.keepsPlace {
		s.takeBack(c)
	}
	if c.Request.Owner != "" || c.isRun() && c.keepsPlace {
		s.users.owners.add(c.Request.Name, &c.ownerLink)
		s.reviewOwn(c)
	}
}

// ownRecord returns a claim's record of any of its names.
func (s *Site) ownRecord(c *Claim) (*ledger.Record, ledger.Obstacle) {
	if !s.Ledger.InStep() {
		return nil, ledger.Unsure
	}
	record, standing := s.Ledger.Find(c.Request.Name, c.recordOwner)
	for i := 0; record == nil && i < len(c.Request.Also); i++ {
		record, standing = s.Ledger.Find(c.Request.Also[i], c.recordOwner)
	}
	return record, standing
}

func (s *Site) reviewOwn(c *Claim) {
	if !c.ownerLink.Listed() {
		return
	}
	switch record, standing := s.ownRecord(c); {
	case c.State == Held && s.Ledger.InStep() && c.isBrokenIn(record):
		s.breakLock(c)
	case !c.waits() || standing != ledger.Held:
	case !c.isRun():
		s.park(c)
		s.setState(c, Asking)
		s.limitWait(c)
		s.call(c, s.writeRequest(c, ledger.Retake))
		s.collect()
	case record.Revision != c.takenBack:
		c.takenBack = record.Revision
		s.takeBack(c)
	}
}

// isBrokenIn reports whether a holder's record, or the lack of it, shows a break that has not
// reached the holder. A hold on failure and a grace do not otherwise end under a running command.
func (c *Claim) isBrokenIn(record *ledger.Record) bool {
	if record == nil {
		return c.Request.HoldOnFailure || c.Request.Grace > 0
	}
	return record.Outcome == ledger.Broken
}

// mayHaveOwn reports whether a try that has found the name taken may find that its owner has it.
func (s *Site) mayHaveOwn(c *Claim) bool {
	if c.Request.Owner == "" {
		return false
	}
	_, standing := s.ownRecord(c)
	return standing != ledger.Clear
}
