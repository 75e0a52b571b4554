package core

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/membership"
)

// State is where a claim stands.
//
//	Parked <-> Waiting --> Recording --> Held <--confirm-- Adopting
//	   '-> Asking             '-> Pinned  |--release--> Finishing
//	                                      |--connection ends--> Orphaned --.
//	                                      '--break, or the end of the      |--deadline--> Lapsed
//	                                         node's lease--> Revoked ------'
//
// A claim that has no record passes by Recording and Finishing. Every state can lead to
// Ended, and an Orphaned claim can be Revoked. On a suspended node, a copy that may have
// moved is Spent on its way to Ended.
type State uint8

const (
	Ended     State = iota // not yet made, or over
	Parked                 // out of line until the node is in better shape
	Waiting                // in line for one of its steps
	Asking                 // it awaits the ledger's answer, and needs no lock for that
	Pinned                 // its client has left, but its record may still be written
	Recording              // it has taken all its steps, and its record is being written
	Adopting               // a copy of a lock from another connection, not yet confirmed
	Held                   // its client may work
	Orphaned               // its client is out of reach, and may work until its lease ends
	Revoked                // its client has been told to stop
	Finishing              // it has been released, and its outcome is being recorded
	Lapsed                 // its client has stopped, or has moved in a view that this node may not know
	Spent                  // it waits for the next view
	states
)

// isWorking reports whether a node that stops should wait for such a claim.
func (state State) isWorking() bool { return state >= Recording && state <= Finishing }

// Claim is a client's request for a lock, until the lock is free again. The
// caller may read it. Its memory is used again once it has ended, so a caller
// that keeps a pointer must check the ID.
type Claim struct {
	ID      uint64 // rises with each claim of this process
	Session *Session
	Request ipc.Request
	Hold    Hold
	Resumed bool // it is a copy

	State   State
	Asked   clock.Time
	Granted clock.Time
	// Earlier is how long it had waited on other connections or, for a copy, been held.
	Earlier time.Duration
	Token   uint64
	Slot    int // of a semaphore
	// Deadline is when a try or a wait for the ledger gives up, or a lock that is no longer
	// Held is freed. It is clock.Never for a broken one that waits for its release.
	Deadline clock.Time
	Outcome  ipc.Outcome
	WasLost  bool
	// ExitStatus is its program's, if HasExitStatus.
	ExitStatus    int
	HasExitStatus bool

	clientID   uint64
	op         ipc.Op // that made it
	lastLook   bool   // its wait has run out
	keepsPlace bool   // it has been in line before, here or elsewhere
	hasSlot    bool

	cluster      uint64 // on a copy's receipt
	mayHaveMoved bool

	// For the ledger.
	recordOwner             string
	call                    uint64            // whose answer it awaits
	graceLessee             membership.Lessee // that a copy has asked to serve its grace
	takenBack               ledger.Revision   // of the last record from an earlier attempt that it has ended
	awaitsMark, awaitedMark bool

	steps  []step
	at     int     // the step that it waits for
	single [1]step // most claims need no more
	search *slotSearch
	bar    *bar

	place                    int // in the heap of deadlines, from 1
	link, tryLink, ownerLink list.Link[Claim]
	stateLink                list.Link[Claim] // in the site's list of those that are Adopting, Lapsed or Spent
}

// Holds reports whether the claim has been granted, and still keeps others out.
func (c *Claim) Holds() bool { return c.State >= Held }

// IsHolder is like Holds, but false for a placeholder, which people see as a waiter throughout.
func (c *Claim) IsHolder() bool { return c.Holds() && !c.Request.Placeholder }

func (c *Claim) waits() bool { return c.State == Parked || c.State == Waiting }

func (c *Claim) isListed() bool { return c.State != Adopting && c.State != Asking }

// Claims returns the claims on a name, or all if it is empty, oldest first.
func (s *Site) Claims(name string) (claims []*Claim) {
	for c := range s.claims.All() {
		if c.isListed() && (name == "" || c.Request.Name == name || slices.Contains(c.Request.Also, name)) {
			claims = append(claims, c)
		}
	}
	return claims
}

// Counts returns how many claims hold a lock, and how many wait.
func (s *Site) Counts() (held, waiting int) {
	for _, count := range s.counts[Held:] {
		held += count
	}
	return held - s.turns, s.turns + s.counts[Parked] + s.counts[Waiting] + s.counts[Recording]
}

func (s *Site) setState(c *Claim, state State) {
	switch c.State {
	case Adopting:
		s.adopting.Remove(&c.stateLink)
	case Lapsed:
		s.lapsed.Remove(&c.stateLink)
	case Spent:
		s.spent.Remove(&c.stateLink)
	}
	s.count(c, -1)
	c.State = state
	s.count(c, +1)
}

func (s *Site) count(c *Claim, change int) {
	s.counts[c.State] += change
	if c.Holds() && c.Request.Placeholder {
		s.turns += change
	}
	if c.State.isWorking() {
		s.working += change
		if !c.canResume() {
			s.unresumable += change
		}
	}
}

func (s *Site) acquire(session *Session, m *ipc.Command) {
	if s.turnsAway(session) {
		s.tell(session, ipc.Event{Kind: ipc.Unavailable, ID: m.ID, Text: leaving})
		return
	}
	c := s.newClaim(session, m)
	if c == nil {
		return
	}
	if s.isLeftBehind(c) {
		s.refuse(c, ipc.Unavailable, "this client has asked again on a later connection")
		return
	}
	if c.Request.Try {
		s.limitWait(c)
	}
	c.keepsPlace = m.Earlier.Attempt != 0
	s.watchOwn(c)
	if c.State == Parked && s.serves(c) {
		s.enqueue(c)
	}
}

// newClaim returns a parked claim for a command's request, or else refuses it.
func (s *Site) newClaim(session *Session, m *ipc.Command) *Claim {
	cost := loadOf(&m.Request)
	if why := s.overload(session, cost); why != "" {
		s.tell(session, ipc.Event{Kind: ipc.Refused, ID: m.ID, Text: why})
		return nil
	}
	c := s.spare
	s.spare = nil
	if c == nil {
		c = new(Claim)
	}
	s.lastClaim++
	*c = Claim{ID: s.lastClaim, Session: session, Request: m.Request, Asked: s.now.Lease, Earlier: m.Earlier.Age, clientID: m.ID, op: m.Op}
	if session.clientID != 0 {
		c.Hold = Hold{session.clientID, m.ID}
	}
	c.link.Value, c.tryLink.Value, c.stateLink.Value, c.ownerLink.Value = c, c, c, c
	c.recordOwner = s.ownerOf(c)
	s.setState(c, Parked)
	s.claims.Push(&c.link)
	session.claims[m.ID] = c
	s.load, session.load = s.load.plus(cost), session.load.plus(cost)
	return c
}

// Age returns how long a claim has waited or, once granted, been held, on any connection.
func (c *Claim) Age(now clock.Time) time.Duration {
	if c.Holds() && !c.Resumed {
		return now.Sub(c.Granted)
	}
	return now.Sub(c.Asked) + c.Earlier
}

// turnLength is how long a placeholder holds others back. Its client may be suspended.
const turnLength = time.Second

// grant tells a claim's client that it may work.
func (s *Site) grant(c *Claim) {
	s.setState(c, Held)
	c.Granted = s.now.Lease
	s.clearDeadline(c)
	if c.Request.Placeholder {
		s.setDeadline(c, c.Granted.Add(turnLength))
	}
	s.note(Entered, c)
	if c.isRun() && !c.ownerLink.Listed() {
		s.users.owners.add(c.Request.Name, &c.ownerLink)
	}
	s.tellStanding(c.Session)
	s.tell(c.Session, ipc.Event{
		Kind: ipc.Granted, ID: c.clientID, Token: c.Token, Lease: s.lease(c.Session),
		Slot: c.Slot, HasSlot: c.Request.Limit > 0 && c.Session.Version >= ipc.Version2,
	})
}

// release ends a client's part in a claim.
func (s *Site) release(c *Claim, outcome ipc.Outcome) {
	s.unbind(c)
	if c.State < Adopting {
		s.end(c)
		return
	}
	c.Outcome = outcome
	s.note(Finished, c)
	if c.isRun() {
		s.recordOutcome(c)
	} else {
		s.end(c)
	}
}

// abandon ends a lock that its client will never release. That counts as a failure.
func (s *Site) abandon(c *Claim) {
	c.Outcome = ipc.Failed
	s.note(Finished, c)
	if c.isRun() {
		s.Ledger.Submit(c.outcomeRequest(ledger.Lost), s.now.Lease)
	}
	s.end(c)
}

// orphan keeps the lock of a client that is out of reach until its lease has ended.
func (s *Site) orphan(c *Claim) {
	if c.State == Held {
		s.setState(c, Orphaned)
		s.note(Orphan, c)
	}
	if c.State != Lapsed {
		s.setDeadline(c, c.Session.promised)
	}
}

// refuse ends a claim that has not been granted, and tells its client why.
func (s *Site) refuse(c *Claim, kind ipc.EventKind, why string) {
	s.end(c)
	s.tell(c.Session, ipc.Event{Kind: kind, ID: c.clientID, Text: why})
}

func (s *Site) end(c *Claim) {
	s.unbind(c)
	if c.recordOwner != "" && !s.leaveLedger(c) {
		s.clearDeadline(c)
		s.setState(c, Pinned)
		return
	}
	if c.mayHaveMoved && c.State != Spent && s.Members.IsSuspended() {
		s.spend(c)
		return
	}
	if c.Holds() {
		s.note(Freed, c)
	}
	if !c.waits() && s.Members.IsSuspended() {
		s.accountChanged(s.self())
	}
	s.withdraw(c)
	s.setState(c, Ended)
	s.claims.Remove(&c.link)
	s.clearDeadline(c)
	cost := loadOf(&c.Request)
	s.load, c.Session.load = s.load.minus(cost), c.Session.load.minus(cost)
	s.ended = c
}
