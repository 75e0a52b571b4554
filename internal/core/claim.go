package core

import (
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/membership"
)

// State is where a claim stands.
//
//	Parked <-> Waiting --grant--> Held --release, with a hold--> Kept
//	                               |--connection ends--> Orphaned --deadline, with a hold--> Kept
//	                               '--break, or the end of the node's lease--> Revoked
//
// Every state can lead to Ended, and an Orphaned claim can be Revoked.
type State uint8

const (
	Ended    State = iota // not yet made, or over
	Parked                // out of line until the node is in better shape
	Waiting               // in line for one of its steps
	Held                  // its client may work
	Orphaned              // its client is out of reach, and may work until its lease ends
	Revoked               // its client has been told to stop
	Kept                  // the node holds it, after its client has finished
	states
)

// Claim is a client's request for a lock, until the lock is free again. The
// caller may read it. Its memory is used again once it has ended, so a caller
// that keeps a pointer must check the ID.
type Claim struct {
	ID      uint64 // rises with each claim of this process
	Session *Session
	Request ipc.Request

	State   State
	Asked   clock.Time
	Granted clock.Time
	Token   uint64
	Slot    int // of a semaphore
	// Deadline is when a try gives up, or a lock that is no longer Held is freed.
	// It is clock.Never for one that waits for a break or a release.
	Deadline clock.Time
	Outcome  ipc.Outcome
	WasLost  bool

	clientID uint64
	lastLook bool // its wait has run out

	steps  []step
	at     int     // the step that it waits for
	single [1]step // most claims need no more
	search *slotSearch
	bar    *bar

	place         int // in the heap of deadlines, from 1
	link, tryLink list.Link[Claim]
}

// Holds reports whether the claim has been granted, and still keeps others out.
func (c *Claim) Holds() bool { return c.State >= Held }

func (c *Claim) waits() bool { return c.State == Parked || c.State == Waiting }

// Claims returns the claims on a name, or all if it is empty, oldest first.
func (s *Site) Claims(name string) (claims []*Claim) {
	for c := range s.claims.All() {
		if name == "" || c.Request.Name == name || slices.Contains(c.Request.Also, name) {
			claims = append(claims, c)
		}
	}
	return claims
}

// Counts returns how many claims hold a lock, and how many wait.
func (s *Site) Counts() (held, waiting int) {
	return s.working() + s.counts[Kept], s.counts[Parked] + s.counts[Waiting]
}

// working returns how many claims a client may be working under.
func (s *Site) working() int { return s.counts[Held] + s.counts[Orphaned] + s.counts[Revoked] }

func (s *Site) setState(c *Claim, state State) {
	s.counts[c.State]--
	s.counts[state]++
	c.State = state
}

func (s *Site) acquire(session *Session, id uint64, r *ipc.Request) {
	cost := loadOf(r)
	if why := s.overload(session, cost); why != "" {
		s.tell(session, ipc.Event{Kind: ipc.Refused, ID: id, Text: why})
		return
	}
	if s.wish == membership.Leave {
		s.tell(session, ipc.Event{Kind: ipc.Unavailable, ID: id, Text: leaving})
		return
	}
	c := s.spare
	s.spare = nil
	if c == nil {
		c = new(Claim)
	}
	s.lastClaim++
	*c = Claim{ID: s.lastClaim, Session: session, Request: *r, Asked: s.now.Lease, clientID: id}
	c.link.Value, c.tryLink.Value = c, c
	s.setState(c, Parked)
	s.claims.Push(&c.link)
	session.claims[id] = c
	s.load, session.load = s.load.plus(cost), session.load.plus(cost)

	if r.Try {
		s.setDeadline(c, s.now.Lease.Add(2*s.timing().Lease))
	}
	if s.wish == membership.Serve {
		s.enqueue(c)
	}
}

// grant lets in a claim that has taken all its steps.
func (s *Site) grant(c *Claim) {
	s.setState(c, Held)
	c.Granted = s.now.Lease
	s.clearDeadline(c)
	s.note(Entered, c)
	s.tell(c.Session, ipc.Event{
		Kind: ipc.Granted, ID: c.clientID, Token: c.Token, Lease: s.lease(c.Session),
		Slot: c.Slot, HasSlot: c.Request.Limit > 0 && c.Session.version >= ipc.Version2,
	})
}

// release ends a client's part in a claim. The node keeps the lock if a hold applies.
func (s *Site) release(c *Claim, outcome ipc.Outcome) {
	if c.waits() {
		s.end(c)
		return
	}
	c.Outcome = outcome
	s.note(Finished, c)
	until := c.Granted.Add(c.Request.HoldAtLeast)
	if outcome == ipc.Failed && c.Request.HoldOnFailure {
		until = clock.Never
	}
	if c.State == Revoked || outcome == ipc.Unused || until <= s.now.Lease {
		s.end(c)
		return
	}
	s.setState(c, Kept)
	s.setDeadline(c, until)
}

// orphan keeps the lock of a client that is out of reach until its lease has ended.
func (s *Site) orphan(c *Claim) {
	if c.State == Held {
		s.setState(c, Orphaned)
		s.note(Orphan, c)
	}
	s.setDeadline(c, c.Session.promised)
}

// refuse ends a claim that waits, and tells its client why.
func (s *Site) refuse(c *Claim, kind ipc.EventKind, why string) {
	s.end(c)
	s.tell(c.Session, ipc.Event{Kind: kind, ID: c.clientID, Text: why})
	delete(c.Session.claims, c.clientID)
}

func (s *Site) end(c *Claim) {
	if c.Holds() {
		s.note(Freed, c)
		if s.Members.IsSuspended() {
			s.accountChanged(s.self())
		}
	}
	s.withdraw(c)
	s.setState(c, Ended)
	s.claims.Remove(&c.link)
	s.clearDeadline(c)
	cost := loadOf(&c.Request)
	s.load, c.Session.load = s.load.minus(cost), c.Session.load.minus(cost)
	s.ended = c
}
