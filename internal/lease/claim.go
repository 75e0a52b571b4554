package lease

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// State is where a claim stands: Waiting, Granted, Held, and then Ended. A grant
// that is lost before it is Held goes back to Waiting.
type State uint8

const (
	Waiting State = iota
	Granted       // by the node, but on a lease too old to start work on
	Held          // the work may go on
	Ended         // refused, lost or released
)

// Claim is one request, from the client's side. The caller sets Request and Owner.
type Claim struct {
	Request ipc.Request
	Owner   any

	State   State
	Token   uint64
	Slot    int
	HasSlot bool

	// End is Lost or the node's refusal, with Why. It is zero after a release,
	// and [TooNew] if the node speaks too old a version.
	End ipc.EventKind
	Why string

	id     uint64
	lapsed bool
	gone   clock.Time
}

// TooNew is the End of a request that the connection's version cannot carry.
const TooNew ipc.EventKind = 255

// Acquire starts a claim.
func (c *Client) Acquire(claim *Claim, now clock.Time) {
	c.lastID++
	claim.id, claim.State = c.lastID, Waiting
	c.claims[claim.id] = claim
	c.ask(claim, now)
}

func (c *Client) ask(claim *Claim, now clock.Time) {
	if c.version != 0 && c.version < claim.Request.Version() {
		c.settle(claim, TooNew, "")
		return
	}
	c.send(ipc.Command{Op: ipc.OpAcquire, ID: claim.id, Sent: now, Request: claim.Request})
}

// Expire has the node settle a wait that has run out.
func (c *Client) Expire(claim *Claim) { c.send(ipc.Command{Op: ipc.OpExpire, ID: claim.id}) }

// Release ends a claim, or says that the work under a lost one has stopped.
func (c *Client) Release(claim *Claim, outcome ipc.Outcome, now clock.Time) {
	c.Check(now)
	if claim.State < Held {
		outcome = ipc.Unused
	}
	c.end(claim)
	c.send(ipc.Command{Op: ipc.OpRelease, ID: claim.id, Outcome: outcome, Lapsed: claim.lapsed && c.version >= ipc.Version2})
}

// Deadline returns when the work under a claim must be over. It moves forward
// while the claim is held, and stands still once it is lost.
func (c *Client) Deadline(claim *Claim) clock.Time {
	if claim.State == Held {
		return c.lease.Gone
	}
	return claim.gone
}

// Claims returns the claims that have not ended, oldest first.
func (c *Client) Claims() []*Claim {
	return slices.SortedFunc(maps.Values(c.claims), func(a, b *Claim) int { return cmp.Compare(a.id, b.id) })
}

// Counts returns how many claims are held, and how many are not yet.
func (c *Client) Counts() (held, waiting int) { return c.held, len(c.claims) - c.held }

func (c *Client) handleClaim(claim *Claim, e *ipc.Event, now clock.Time) {
	switch {
	case e.Kind == ipc.Granted:
		claim.State, claim.Token, claim.Slot, claim.HasSlot = Granted, e.Token, e.Slot, e.HasSlot
		c.granted = append(c.granted, claim)
		c.extend(e.Lease, now)
	case claim.State == Held:
		c.lose(claim, e.Text, now)
	case e.Kind == ipc.Lost:
		// The caller never saw this grant, so it goes on waiting.
		c.Release(claim, ipc.Unused, now)
		c.Acquire(claim, now)
	default:
		c.settle(claim, e.Kind, e.Text)
	}
}

func (c *Client) lose(claim *Claim, why string, now clock.Time) {
	claim.gone = min(c.lease.Gone, now.Add(c.lease.Grace()))
	c.settle(claim, ipc.Lost, why)
}

// settle ends a claim without its caller's asking.
func (c *Client) settle(claim *Claim, end ipc.EventKind, why string) {
	c.end(claim)
	claim.End, claim.Why = end, why
	c.settled = append(c.settled, claim)
}

func (c *Client) end(claim *Claim) {
	if claim.State == Held {
		c.held--
	}
	claim.State = Ended
	delete(c.claims, claim.id)
}
