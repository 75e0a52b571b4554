// Package lease is the client's side of the socket protocol, as a pure state
// machine. Package client and the simulator both run it.
//
// One lease covers all of a client's locks. The node counts it from the time
// that the client put on its latest question, so an answer that is read late
// promises no more than it should. The rules are:
//
//   - work starts only on a lease that is not yet due for renewal;
//   - once the clock passes the lease's Stop, every held lock is lost, whatever
//     arrives later;
//   - the work under a lost lock must be over by the Gone known at that moment.
package lease

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// Client is one client's claims, and the lease that covers them. It starts with
// no connection. After each event, the caller takes the commands
// and the settled claims, and looks at Wake.
type Client struct {
	version uint64 // of the connection, or 0 if there is none
	lastID  uint64
	claims  map[uint64]*Claim // those that have not ended
	granted []*Claim          // in the state Granted, unless they have ended since
	held    int

	lease   ipc.Lease
	renewAt clock.Time // clock.Never while a question is unanswered

	commands []ipc.Command
	settled  []*Claim
}

// New returns a client with no connection.
func New() *Client { return &Client{claims: map[uint64]*Claim{}} }

// TakeCommands returns the commands to send, in order, and goes on in the
// memory of spare.
func (c *Client) TakeCommands(spare []ipc.Command) []ipc.Command {
	commands := c.commands
	c.commands = spare[:0]
	return commands
}

// Unsent returns how many commands there are to take.
func (c *Client) Unsent() int { return len(c.commands) }

// TakeSettled returns the claims that the node or the clock has made Held or
// Ended since the last call. The slice is good until the next event.
func (c *Client) TakeSettled() []*Claim {
	settled := c.settled
	c.settled = settled[:0]
	return settled
}

// Wake returns when Tick is next due.
func (c *Client) Wake() clock.Time {
	switch {
	case c.held > 0:
		return min(c.renewAt, c.lease.Stop)
	case len(c.granted) > 0:
		return c.renewAt
	}
	return clock.Never
}

// LeaseEnd returns when the work under every lock, lost or not, must be over.
func (c *Client) LeaseEnd() clock.Time { return c.lease.Gone }

// Tick notices the end of the lease, and asks for a new one when that is due.
func (c *Client) Tick(now clock.Time) {
	c.Check(now)
	if c.held+len(c.granted) > 0 && now >= c.renewAt {
		c.renewAt = clock.Never
		c.send(ipc.Command{Op: ipc.OpRenew, Sent: now})
	}
}

// Check notices the end of the lease.
func (c *Client) Check(now clock.Time) {
	if c.held == 0 || now < c.lease.Stop {
		return
	}
	for _, claim := range c.Claims() {
		if claim.State == Held {
			claim.lapsed = true
			c.lose(claim, "its lease could not be renewed in time", now)
		}
	}
}

// Handle takes an event from the node. It ignores those of calls.
func (c *Client) Handle(e *ipc.Event, now clock.Time) {
	c.Check(now) // a lapse is final, whatever comes after it
	if e.Kind == ipc.Renewed {
		c.extend(e.Lease, now)
	} else if claim := c.claims[e.ID]; claim != nil {
		c.handleClaim(claim, e, now)
	}
}

// extend takes a lease from the node, and lets in the grants that it covers.
func (c *Client) extend(lease ipc.Lease, now clock.Time) {
	c.lease.Stop, c.lease.Gone = max(c.lease.Stop, lease.Stop), max(c.lease.Gone, lease.Gone)
	c.renewAt = lease.Renew
	// After a long wait, the question that the lease counts from is old.
	if now >= min(lease.Renew, c.lease.Stop) {
		return
	}
	for _, claim := range c.granted {
		if claim.State == Granted {
			claim.State = Held
			c.held++
			c.settled = append(c.settled, claim)
		}
	}
	clear(c.granted)
	c.granted = c.granted[:0]
}

// Connected says that there is a new connection, and asks again for whatever is
// being waited for.
func (c *Client) Connected(version uint64, now clock.Time) {
	c.version = version
	for _, claim := range c.Claims() {
		c.ask(claim, now)
	}
}

// Disconnected says that the connection has ended. Held locks are lost, and
// waiters wait for the next connection.
func (c *Client) Disconnected(why string, now clock.Time) {
	for _, claim := range c.Claims() {
		if claim.State == Held {
			c.lose(claim, why, now)
		} else {
			claim.State = Waiting
		}
	}
	c.version, c.commands, c.granted, c.lease = 0, nil, nil, ipc.Lease{}
}

// Call sends an operator's call behind all earlier commands, and returns its id.
func (c *Client) Call(text string) (id uint64) {
	c.lastID++
	c.send(ipc.Command{Op: ipc.OpCall, ID: c.lastID, Text: text})
	return c.lastID
}

func (c *Client) send(m ipc.Command) {
	if c.version != 0 {
		c.commands = append(c.commands, m)
	}
}
