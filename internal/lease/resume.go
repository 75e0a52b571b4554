package lease

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// A holder outlives its connection. It works on under its former lease, which nothing
// renews, and shows a receipt on each new connection. That node makes a copy of the
// lock, and confirms it with a lease of its own. If that comes before the former lease's
// Stop, the holder switches over, and then has the new node free the earlier copies.
//
// The former node is never told directly. It may be in an old view, in which nobody
// knows of the new copy.

// Connected says that there is a new connection, and asks again for whatever is
// held or waited for.
func (c *Client) Connected(node ipc.Node, now clock.Time) {
	c.Check(now)
	c.node = node
	c.attempt++
	c.probeSoon(now)
	if c.canResume() {
		c.send(ipc.Command{Op: ipc.OpAttach, ID: c.id, Attempt: c.attempt})
		c.commands = append(c.commands, c.strays...)
	}
	c.strays = nil
	for _, claim := range c.Claims() {
		switch {
		case claim.State == Waiting:
			c.freeCopies(claim)
			c.ask(claim, now)
		case !c.canResume():
			c.giveUp(claim, "the agent that came back is too old to take it over", now)
		case claim.State == Finishing: // its work is over, so it need not wait to be confirmed
			c.showReceipt(claim, now)
			c.sendRelease(claim)
		default:
			c.showReceipt(claim, now)
		}
	}
}

// Disconnected says that the connection has ended, and that no more of its events will
// be handled. Waiters wait for the next one. So do holders, unless they cannot resume.
func (c *Client) Disconnected(why string, now clock.Time) {
	c.Check(now)
	for _, claim := range c.Claims() {
		claim.hasCopies = claim.hasCopies || c.canResume() && claim.isLock()
		switch {
		case claim.State < Held:
			claim.State = Waiting
		case !c.canResume() && !claim.hasCopies, claim.Request.Placeholder:
			c.giveUp(claim, why, now)
		case claim.State == Held && !claim.resuming:
			claim.resuming, claim.former, claim.whyResuming = true, c.lease, why
			c.resuming++
			c.noteDeadlines(claim)
		}
	}
	c.node, c.commands, c.granted, c.lease, c.renewal = ipc.Node{}, nil, nil, ipc.Lease{}, newRenewal()
}

func (c *Client) giveUp(claim *Claim, why string, now clock.Time) {
	if claim.State == Finishing {
		c.endFinishing(claim, ipc.Lost, why)
	} else {
		c.lose(claim, why, now)
	}
}

// Resuming reports whether any lock has yet to be confirmed on a new connection.
func (c *Client) Resuming() bool { return c.resuming > 0 }

func (c *Client) canResume() bool { return c.id != 0 && c.node.Version >= ipc.Version2 }

// leaseOf returns the lease that covers a claim which holds.
func (c *Client) leaseOf(claim *Claim) *ipc.Lease {
	if claim.resuming {
		return &claim.former
	}
	return &c.lease
}

func (c *Client) showReceipt(claim *Claim, now clock.Time) {
	claim.askedOn = c.attempt
	c.send(ipc.Command{
		Op: ipc.OpResume, ID: claim.id, Sent: now, Request: claim.Request, Earlier: claim.earlier(now),
		Receipt: ipc.Receipt{Cluster: claim.cluster, Token: claim.Token, Slot: claim.Slot},
	})
}

// switchOver puts a claim under the connection's lease. The former one is dropped even
// if it is the longer, since its copy is about to be freed.
func (c *Client) switchOver(claim *Claim) {
	claim.resuming = false
	c.resuming--
	c.freeCopies(claim)
}

// freeCopies says that the client relies on nothing that a claim has on earlier connections.
func (c *Client) freeCopies(claim *Claim) {
	if !claim.hasCopies {
		return
	}
	claim.hasCopies = false
	moved := ipc.Command{Op: ipc.OpMoved, ID: claim.id, Unstarted: !claim.started || claim.outcome == ipc.Unused}
	if c.canResume() {
		c.send(moved)
	} else {
		c.strays = append(c.strays, moved)
	}
}

func (claim *Claim) earlier(now clock.Time) ipc.Earlier {
	return ipc.Earlier{Attempt: claim.sinceAttempt, Age: max(0, now.Sub(claim.since))}
}

func (claim *Claim) whyLapsed() string {
	if claim.resuming {
		return claim.whyResuming + ", and it could not be resumed in time"
	}
	return "its lease could not be renewed in time"
}
