package lease

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// State is where a claim stands.
//
//	Waiting -> Granted -> Held -> Finishing, if it has records -> Ended
//
// Every state can lead to Ended, and a grant that is lost before it is Held goes back
// to Waiting. A request about a durable hold only ever waits.
type State uint8

const (
	Waiting   State = iota
	Granted         // by the node, but on a lease too old to start work on
	Held            // the work may go on
	Finishing       // the work is over, and the lock is kept until its outcome is recorded
	Ended           // answered, refused, lost or released
)

// Claim is one request, from the client's side. The caller sets the first group of fields.
type Claim struct {
	Op       ipc.Op // OpExtend or OpEnd; anything else acquires
	Request  ipc.Request
	Revision ipc.Revision // of a durable hold; OpEnd saves a round if it starts with the latest
	Owner    any          // the caller's
	// Waited is how long its caller has been in line before, on behalf of this request.
	Waited time.Duration
	// ExitStatus goes with the release, if HasExitStatus.
	ExitStatus    int
	HasExitStatus bool

	State   State
	Token   uint64
	Slot    int
	HasSlot bool
	Left    time.Duration // until a durable hold expires, or 0

	// End is the node's last word, or Lost, with Why. It is zero after a release that
	// needs no answer, and [TooNew] if the node speaks too old a version.
	End ipc.EventKind
	Why string

	id       uint64
	askedOn  uint64 // the latest attempt on which a node was sent it
	started  bool   // it has been Held
	expired  bool   // its wait has run out
	lapsed   bool
	outcome  ipc.Outcome
	gone     clock.Time // once it is lost
	finishBy clock.Time

	// For asking again, on another connection.
	since        clock.Time // it was first asked for, or else granted
	sinceAttempt uint64
	cluster      uint64
	hasCopies    bool // on earlier connections
	resuming     bool
	former       ipc.Lease
	whyResuming  string
}

// TooNew is the End of a request that the connection's version cannot carry.
const TooNew ipc.EventKind = 255

func (claim *Claim) isLock() bool { return claim.Op != ipc.OpExtend && claim.Op != ipc.OpEnd }

// NewClaim returns an empty claim, in the memory of a recycled one if it can.
func (c *Client) NewClaim() *Claim {
	last := len(c.spare) - 1
	if last < 0 {
		return new(Claim)
	}
	claim := c.spare[last]
	c.spare = c.spare[:last]
	return claim
}

// Recycle says that the caller has no more use for a claim. Most of what a lock would
// allocate is its claim.
func (c *Client) Recycle(claim *Claim) {
	const mostKept = 64
	mayBeListed := claim.State != Ended || len(c.granted)+len(c.settled) > 0
	if !mayBeListed && len(c.spare) < mostKept {
		*claim = Claim{}
		c.spare = append(c.spare, claim)
	}
}

// Acquire starts a claim.
func (c *Client) Acquire(claim *Claim, now clock.Time) {
	if c.isIdle() {
		c.probeSoon(now)
	}
	c.lastID++
	claim.id, claim.State, claim.finishBy = c.lastID, Waiting, clock.Never
	claim.since, claim.sinceAttempt, claim.outcome = now.Add(-claim.Waited), 0, ipc.Done
	c.claims[claim.id] = claim
	c.ask(claim, now)
}

func (c *Client) ask(claim *Claim, now clock.Time) {
	if c.node.Version == 0 {
		return
	}
	if c.node.Version < claim.Request.Version() {
		c.settle(claim, TooNew, "")
		return
	}
	claim.askedOn = c.attempt
	m := ipc.Command{Op: ipc.OpAcquire, ID: claim.id, Sent: now, Request: claim.Request}
	switch {
	case !claim.isLock():
		m.Op, m.Revision = claim.Op, claim.Revision
	case claim.sinceAttempt == 0:
		claim.sinceAttempt = c.attempt
		if claim.Waited > 0 && c.canResume() {
			m.Earlier = claim.earlier(now)
		}
	case c.canResume():
		m.Earlier = claim.earlier(now)
	}
	c.send(m)
	if claim.expired {
		c.Expire(claim)
	}
}

// Expire has the node settle a wait that has run out.
func (c *Client) Expire(claim *Claim) {
	claim.expired = true
	c.send(ipc.Command{Op: ipc.OpExpire, ID: claim.id})
}

// Release ends a claim, or says that the work under a lost one has stopped. A held lock
// that has records is then Finishing, until it is settled as Ended or Lost. Releasing it
// again gives that wait up.
func (c *Client) Release(claim *Claim, outcome ipc.Outcome, now clock.Time) {
	c.Check(now)
	if !claim.started {
		outcome = ipc.Unused
	}
	if claim.State != Finishing {
		claim.outcome = outcome
	}
	if claim.State == Held && claim.Request.IsRecorded() && (claim.resuming || c.node.Version >= ipc.Version2) {
		c.finish(claim, now)
		return
	}
	c.end(claim)
	c.sendRelease(claim)
	c.freeCopies(claim)
}

func (c *Client) finish(claim *Claim, now clock.Time) {
	const gracesInTwoLeases = 10
	c.leaveLease(claim)
	claim.State, claim.finishBy, claim.gone = Finishing, now.Add(gracesInTwoLeases*c.grace), now
	c.noteDeadlines(claim)
	c.sendRelease(claim)
}

func (c *Client) sendRelease(claim *Claim) {
	if claim.askedOn != c.attempt {
		return
	}
	m := ipc.Command{Op: ipc.OpRelease, ID: claim.id, Outcome: claim.outcome}
	if c.node.Version >= ipc.Version2 {
		m.Lapsed, m.ExitStatus, m.HasExitStatus = claim.lapsed, claim.ExitStatus, claim.HasExitStatus
	}
	c.send(m)
}

// Deadline returns when the work under a claim must be over. It moves forward
// while the claim is held, and stands still once it is lost.
func (c *Client) Deadline(claim *Claim) clock.Time {
	if claim.State == Held {
		return c.deadlineFrom(claim, clock.Never)
	}
	return claim.gone
}

// deadlineFrom returns the deadline of a holder that is told to stop at a time. A grace
// of the request's own may outlast the lease, since its record keeps others out.
func (c *Client) deadlineFrom(claim *Claim, told clock.Time) clock.Time {
	lease := c.leaseOf(claim)
	return min(told, lease.Stop).Add(cmp.Or(claim.Request.Grace, lease.Grace()))
}

// Claims returns the claims that have not ended, oldest first.
func (c *Client) Claims() []*Claim {
	return slices.SortedFunc(maps.Values(c.claims), func(a, b *Claim) int { return cmp.Compare(a.id, b.id) })
}

// Counts returns how many claims are Held, and how many others there are.
func (c *Client) Counts() (held, waiting int) { return c.held, len(c.claims) - c.held }

func (c *Client) handleClaim(claim *Claim, e *ipc.Event, now clock.Time) {
	switch {
	case claim.State == Finishing:
		if e.Kind != ipc.Granted { // of a receipt that its release has followed
			c.endFinishing(claim, e.Kind, e.Text)
		}
	case e.Kind == ipc.Granted:
		if claim.State != Held {
			claim.State, claim.Token, claim.Slot, claim.HasSlot = Granted, e.Token, e.Slot, e.HasSlot
		}
		c.granted = append(c.granted, claim)
		c.extend(e.Lease, now)
	case e.Kind == ipc.Recorded && claim.Op == ipc.OpEnd:
		// Only the client may name the new revision. A node that did so for a client
		// that has given up could end a later hold.
		claim.Revision = e.Revision
		c.ask(claim, now)
	case e.Kind == ipc.Recorded:
		claim.Token, claim.Slot, claim.HasSlot, claim.Revision, claim.Left = e.Token, e.Slot, e.HasSlot, e.Revision, e.Left
		c.settle(claim, e.Kind, "")
	case claim.State == Held:
		c.lose(claim, e.Text, now)
	case e.Kind == ipc.Lost && claim.isLock():
		// The caller never saw this grant, so it goes on waiting.
		c.Release(claim, ipc.Unused, now)
		claim.Waited = 0
		c.Acquire(claim, now)
	default:
		c.settle(claim, e.Kind, e.Text)
	}
}

// enter lets the work begin.
func (c *Client) enter(claim *Claim, now clock.Time) {
	claim.State, claim.started = Held, true
	claim.since, claim.sinceAttempt, claim.cluster = now, c.attempt, c.node.Cluster
	c.held++
	c.settled = append(c.settled, claim)
}

func (c *Client) lose(claim *Claim, why string, now clock.Time) {
	claim.gone = c.deadlineFrom(claim, now)
	c.settle(claim, ipc.Lost, why)
}

// endFinishing settles a claim as Ended, or else as Lost.
func (c *Client) endFinishing(claim *Claim, end ipc.EventKind, why string) {
	if end != ipc.Ended {
		end = ipc.Lost
	}
	c.settle(claim, end, why)
	c.freeCopies(claim)
}

// settle ends a claim without its caller's asking.
func (c *Client) settle(claim *Claim, end ipc.EventKind, why string) {
	c.end(claim)
	claim.End, claim.Why = end, why
	c.settled = append(c.settled, claim)
}

func (c *Client) end(claim *Claim) {
	c.leaveLease(claim)
	claim.State = Ended
	delete(c.claims, claim.id)
}

// leaveLease is for a claim that may be about to stop being Held.
func (c *Client) leaveLease(claim *Claim) {
	if claim.State != Held {
		return
	}
	c.held--
	if claim.resuming {
		c.resuming--
	}
	claim.resuming = false
}
