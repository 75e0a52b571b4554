package core

import (
	"fmt"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// MaxClaims bounds a node's holders and waiters together.
const MaxClaims = 1 << 18

// State is where a claim stands.
type State uint8

const (
	Ended   State = iota // not yet made, or over
	Parked               // out of line until the node is in better shape
	Waiting              //
	Held                 //
	Revoked              // held while its client stops
	Kept                 // held by the node, after its client has finished
)

// Claim is a client's request for a lock, until the lock is free again.
type Claim struct {
	Request ipc.Request
	Owner   any // the caller's

	State State
	Since clock.Time // of the request, then of the grant
	Token uint64
	// Deadline is when a try gives up, or a lock that is revoked or kept is
	// freed. It is clock.Never for one that waits for a break or a release.
	Deadline clock.Time

	place    int // in the heap of deadlines, from 1
	lastLook bool
	main     lock.Waiter    // for the name itself
	parts    []*lock.Waiter // what it has in the algorithm
	inline   [1]*lock.Waiter
	scan     slotScan

	link, tryLink list.Link[Claim]
}

// Event is news for a claim's client.
type Event struct {
	Claim *Claim
	Kind  ipc.EventKind // Granted, Busy, Unavailable, Refused or Lost
	Why   string
}

// Acquire starts a new claim, whose Request has been checked.
func (s *Site) Acquire(c *Claim, now Now) {
	s.begin(now)
	switch {
	case s.size >= MaxClaims:
		s.emit(c, ipc.Refused, fmt.Sprintf("this node already has %d holders and waiters, which is the limit", MaxClaims))
		return
	case s.wish == membership.Leave:
		s.emit(c, ipc.Unavailable, leaving)
		return
	}
	c.link.Value, c.tryLink.Value = c, c
	c.State, c.Since, c.parts = Parked, now.Lease, c.inline[:0]
	s.claims.Push(&c.link)
	s.size++
	if c.Request.Try {
		s.setDeadline(c, now.Lease.Add(2*s.timing().Lease))
	}
	if s.wish == membership.Serve {
		s.enqueue(c)
	}
	s.finish()
}

// Release ends a client's part in a claim. A client that vanishes has failed.
func (s *Site) Release(c *Claim, outcome ipc.Outcome, now Now) {
	s.begin(now)
	until := c.Since.Add(c.Request.HoldAtLeast)
	if outcome == ipc.Failed && c.Request.HoldOnFailure {
		until = clock.Never
	}
	if c.State == Held && outcome != ipc.Unused && until > now.Lease {
		c.State = Kept
		s.working--
		s.kept++
		s.setDeadline(c, until)
	} else if c.State != Kept {
		s.end(c)
	}
	s.finish()
}

// Expire settles a wait that has run out. Only a try can tell a lock that is
// busy from one whose answers are on their way, so the claim becomes one.
func (s *Site) Expire(c *Claim, now Now) {
	s.begin(now)
	if c.State != Waiting && c.State != Parked {
		return
	}
	c.lastLook = true
	s.setDeadline(c, now.Lease.Add(2*s.timing().Silence()))
	if c.State == Waiting && !c.Request.Try {
		c.Request.Try = true
		s.withdraw(c)
		s.drain()
		s.enqueue(c)
		s.drain()
	}
	s.checkTry(c, s.troubled())
	s.finish()
}

// Revoke takes a lock from its client, as the end of a lease would.
func (s *Site) Revoke(c *Claim, why string, now Now) {
	s.begin(now)
	s.revoke(c, why)
	s.finish()
}

// Break is an operator's Revoke. A client that runs a program cannot always stop
// it, and may be dead while it lives on; such a lock is freed only by its release.
func (s *Site) Break(c *Claim, now Now) {
	s.begin(now)
	if c.State != Revoked {
		if s.revoke(c, "an operator broke it"); c.State == Revoked && c.Request.Program != "" {
			s.setDeadline(c, clock.Never)
		}
	}
	s.finish()
}

func (s *Site) revoke(c *Claim, why string) {
	switch c.State {
	case Held:
		// The client hears this before any later lease, which therefore does not cover c.
		c.State = Revoked
		s.emit(c, ipc.Lost, why)
		s.setDeadline(c, s.promised)
	case Revoked:
		s.setDeadline(c, min(c.Deadline, s.promised))
	case Kept:
		s.end(c)
		s.drain()
	}
}

const leaving = "this node is leaving the cluster"

// Drain takes no more requests, and consents to the wish once the holders are
// gone. Waiters outlast a stop, since the node may be restarting.
func (s *Site) Drain(wish membership.Wish, now Now) {
	s.begin(now)
	s.wish = wish
	// Newest first, so that nobody enters in the place of one just taken out.
	for _, c := range slices.Backward(slices.Collect(s.claims.All())) {
		if c.State == Waiting || c.State == Parked {
			if s.withdraw(c); wish == membership.Leave {
				s.fail(c, ipc.Unavailable, leaving)
			}
			s.drain()
		}
	}
	s.finish()
}

// Resume takes back a Drain for a leave that could not be agreed.
func (s *Site) Resume(now Now) {
	s.begin(now)
	s.wish = membership.Serve
	s.finish()
}

// Wish returns what Drain was last given.
func (s *Site) Wish() membership.Wish { return s.wish }

// Claims returns the claims on a name, or all if it is empty, oldest first.
func (s *Site) Claims(name string) (claims []*Claim) {
	for c := range s.claims.All() {
		if name == "" || c.Request.Name == name {
			claims = append(claims, c)
		}
	}
	return claims
}

// Holds reports whether the claim keeps others out.
func (c *Claim) Holds() bool { return c.State >= Held }

// Seq returns a waiting claim's place in line across the cluster.
func (c *Claim) Seq() uint64 {
	if len(c.parts) == 0 {
		return ^uint64(0)
	}
	return c.parts[0].Seq
}

// Lease returns what to tell a client whose clock read asked at some time
// before now.
func (s *Site) Lease(asked, now clock.Time) ipc.Lease {
	t := s.timing()
	gone := max(0, asked.Add(s.Members.LeaseEnd().Sub(now)-t.Margin()))
	return ipc.Lease{Renew: asked.Add(t.Beat()), Stop: max(0, gone.Add(-t.Grace())), Gone: gone}
}

func (s *Site) enqueue(c *Claim) {
	c.State = Waiting
	if c.Request.Limit > 0 && !c.Request.Try {
		s.askGate(c)
	} else {
		s.askName(c)
	}
}

func (s *Site) askName(c *Claim) {
	c.main = lock.Waiter{Name: c.Request.Name, Try: c.Request.Try}
	if c.Request.Shared || c.Request.Limit > 0 {
		c.main.Mode = lock.Shared
	}
	s.ask(c, &c.main)
}

func (s *Site) ask(c *Claim, w *lock.Waiter) {
	w.Owner = c
	c.parts = append(c.parts, w)
	s.algorithm.Acquire(w, s.now.Micros)
}

func (s *Site) onGranted(w *lock.Waiter) {
	switch c, _ := w.Owner.(*Claim); {
	case c == nil: // given up since
	case c.Request.Limit > 0:
		s.advanceSemaphore(c, w)
	default:
		if w.Mode == lock.Exclusive {
			c.Token = lock.Token(s.view.Epoch, w.Counter)
		}
		s.grant(c)
	}
}

func (s *Site) grant(c *Claim) {
	c.State, c.Since = Held, s.now.Lease
	s.working++
	s.clearDeadline(c)
	s.emit(c, ipc.Granted, "")
}

func (s *Site) onDenied(d lock.Denial) {
	c := d.Waiter.Owner.(*Claim)
	c.parts = slices.DeleteFunc(c.parts, func(w *lock.Waiter) bool { return w == d.Waiter })
	if d.Waiter == &c.main {
		s.deny(c, d.Held)
	} else {
		s.slotDenied(c, d.Held)
	}
}

// deny fails a try as busy, unless what stood in its way may only be stuck
// behind a fault. Then the try waits for the cluster to mend.
func (s *Site) deny(c *Claim, held bool) {
	// A coordinator speaks of holders that may have died. A peer speaks of its own.
	switch troubled := s.troubled(); {
	case held && (!troubled || s.open && s.Coordinator() == ""):
		s.fail(c, ipc.Busy, "another holder has it")
	case !troubled:
		s.fail(c, ipc.Busy, "others are ahead in line")
	default:
		s.withdraw(c)
	}
}

func (s *Site) fail(c *Claim, kind ipc.EventKind, why string) {
	s.end(c)
	s.emit(c, kind, why)
}

// withdraw takes a claim out of the algorithm.
func (s *Site) withdraw(c *Claim) {
	s.releaseParts(c, func(*lock.Waiter) bool { return true })
	c.State = Parked
}

func (s *Site) releaseParts(c *Claim, unwanted func(*lock.Waiter) bool) {
	// Last first, so that whoever follows through a semaphore's gate finds the slots let go.
	for _, w := range slices.Backward(c.parts) {
		if unwanted(w) {
			w.Owner = nil
			s.algorithm.Release(w)
		}
	}
	c.parts = slices.DeleteFunc(c.parts, func(w *lock.Waiter) bool { return w.Owner == nil })
}

func (s *Site) end(c *Claim) {
	if c.State == Ended {
		return
	}
	if c.State == Held || c.State == Revoked {
		s.working--
	} else if c.State == Kept {
		s.kept--
	}
	s.withdraw(c)
	c.State = Ended
	s.claims.Remove(&c.link)
	s.clearDeadline(c)
	s.size--
}

func (s *Site) emit(c *Claim, kind ipc.EventKind, why string) {
	s.Events = append(s.Events, Event{c, kind, why})
}
