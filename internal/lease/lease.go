// Package lease is the client's side of the socket protocol, as a pure state
// machine. Package client and the simulator both run it.
//
// One lease covers all the locks that a connection's node has granted or confirmed.
// The node counts it from the time that the client put on its latest question, so an
// answer that is read late promises no more than it should. The rules are:
//
//   - work starts only on a lease that is not yet due for renewal;
//   - once the clock passes a lease's Stop, every lock under it is lost, whatever
//     arrives later;
//   - the work under a lost lock must be over by the Gone known at that moment.
//
// claim.go has the life of one request, resume.go how it outlives a connection, and
// renew.go when to ask for a lease or look for another node.
package lease

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// Client is one client's claims, and the leases that cover them. It starts with
// no connection. After each event, the caller takes the commands
// and the settled claims, and looks at Wake.
type Client struct {
	id      uint64
	attempt uint64   // counts the connections
	node    ipc.Node // zero if there is no connection

	lastID   uint64
	claims   map[uint64]*Claim // those that have not ended
	granted  []*Claim          // on a lease too old to go by, unless they have ended since
	held     int               // in the state Held
	resuming int               // those of them that are under a former lease
	strays   []ipc.Command     // OpMoved for claims that ended while there was no connection
	// dueAt is when the first claim may reach a deadline of its own: the Stop of a
	// former lease, or the end of its wait for an outcome to be recorded.
	dueAt clock.Time

	lease ipc.Lease
	grace time.Duration // of the latest lease, which tells the cluster's pace
	renewal
	hasCalls bool // that await an answer

	commands []ipc.Command
	settled  []*Claim
	spare    []*Claim
}

// New returns a client with no connection. Its id must be random and kept secret, since
// it names the client's locks to every node. With 0, the client cannot resume.
func New(id uint64) *Client {
	return &Client{id: id, claims: map[uint64]*Claim{}, dueAt: clock.Never, grace: time.Second, renewal: newRenewal()}
}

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
	if c.isIdle() {
		return clock.Never
	}
	wake := min(c.dueAt, c.nextQuestion())
	if c.covered() > 0 {
		wake = min(wake, c.lease.Stop)
	}
	if c.node.Remote && !c.silent {
		wake = min(wake, c.silentAt)
	}
	return wake
}

// covered returns how many claims are under the connection's lease.
func (c *Client) covered() int { return c.held - c.resuming }

// LeaseEnd returns when the connection's lease ends.
func (c *Client) LeaseEnd() clock.Time { return c.lease.Gone }

// Tick notices the end of a lease, and asks for a new one when that is due.
func (c *Client) Tick(now clock.Time) {
	c.Check(now)
	c.renew(now)
}

// Check notices the end of a lease.
func (c *Client) Check(now clock.Time) {
	if now < c.dueAt && (c.covered() == 0 || now < c.lease.Stop) {
		return
	}
	c.dueAt = clock.Never
	for _, claim := range c.Claims() {
		switch {
		case claim.State == Held && now >= c.leaseOf(claim).Stop:
			claim.lapsed = true
			c.lose(claim, claim.whyLapsed(), now)
		case now >= claim.finishBy:
			c.endFinishing(claim, ipc.Lost, "its outcome could not be recorded in time")
		default:
			c.noteDeadlines(claim)
		}
	}
}

func (c *Client) noteDeadlines(claim *Claim) {
	c.dueAt = min(c.dueAt, claim.finishBy)
	if claim.resuming {
		c.dueAt = min(c.dueAt, claim.former.Stop)
	}
}

// Handle takes an event from the node. It ignores those of calls.
func (c *Client) Handle(e *ipc.Event, now clock.Time) {
	c.Check(now) // a lapse is final, whatever comes after it
	switch claim := c.claims[e.ID]; {
	case e.Kind == ipc.Renewed:
		c.extend(e.Lease, now)
	case e.Kind == ipc.Standing:
		c.node.Cluster, c.node.Unfit = e.Node.Cluster, e.Node.Unfit
	case claim != nil:
		c.handleClaim(claim, e, now)
	}
}

// extend takes a lease from the node, and lets in the grants that it covers.
func (c *Client) extend(lease ipc.Lease, now clock.Time) {
	c.lease.Stop, c.lease.Gone = max(c.lease.Stop, lease.Stop), max(c.lease.Gone, lease.Gone)
	if lease.Stop > 0 {
		c.grace = lease.Grace()
	}
	c.answered(lease, now)
	// After a long wait, the question that the lease counts from is old.
	if now >= min(lease.Renew, c.lease.Stop) {
		return
	}
	for _, claim := range c.granted {
		if claim.State == Granted {
			c.enter(claim, now)
		} else if claim.resuming {
			c.switchOver(claim)
		}
	}
	clear(c.granted)
	c.granted = c.granted[:0]
}

// Call sends an operator's call behind all earlier commands, and returns its id.
func (c *Client) Call(text string) (id uint64) {
	c.lastID++
	c.send(ipc.Command{Op: ipc.OpCall, ID: c.lastID, Text: text})
	return c.lastID
}

// Sync asks the node to answer once it has handled all earlier commands, and returns the
// id of that answer. It counts as an open call, and needs version 2.
func (c *Client) Sync(now clock.Time) (id uint64) {
	if c.isIdle() {
		c.probeSoon(now)
	}
	c.hasCalls = true
	c.lastID++
	c.send(ipc.Command{Op: ipc.OpSync, ID: c.lastID})
	return c.lastID
}

// SetCalls says whether any call awaits its answer. A remote node is watched meanwhile,
// as it is for a waiter. A client that was idle asks at once how that node stands.
func (c *Client) SetCalls(open bool, now clock.Time) {
	wasIdle := c.isIdle()
	c.hasCalls = open
	if open && wasIdle {
		c.probeAt = now
		c.renew(now)
	}
}

func (c *Client) isIdle() bool { return len(c.claims) == 0 && !c.hasCalls }

func (c *Client) send(m ipc.Command) {
	if c.node.Version != 0 {
		c.commands = append(c.commands, m)
	}
}
