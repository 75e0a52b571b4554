package lease

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// A holder renews when its lease says. A client of a remote node also does while it
// only waits, less often, so that each end can tell whether the other is there.

// renewal is the state of those questions on one connection.
type renewal struct {
	renewAt  clock.Time // for a holder
	probeAt  clock.Time // for a waiter
	silentAt clock.Time // when an unanswered question is overdue; clock.Never if there is none
	silent   bool
}

func newRenewal() renewal { return renewal{silentAt: clock.Never} }

// Restless reports whether the client would be better off with another node. The
// caller should look for one, and keep this connection until it has.
func (c *Client) Restless() bool { return c.node.Remote && (c.silent || c.node.Unfit) }

// patience is how long a remote node may take to answer. It leaves a holder over half
// of its lease for resuming elsewhere.
func (c *Client) patience() time.Duration { return min(c.grace, time.Second) }

func (c *Client) nextQuestion() clock.Time {
	switch {
	case c.silentAt != clock.Never:
	case c.covered()+len(c.granted) > 0:
		return c.renewAt
	case c.node.Remote && !c.isIdle():
		return c.probeAt
	}
	return clock.Never
}

func (c *Client) renew(now clock.Time) {
	c.silent = now >= c.silentAt
	if now >= c.nextQuestion() {
		c.silentAt = now.Add(c.patience())
		c.send(ipc.Command{Op: ipc.OpRenew, Sent: now})
	}
}

// probeSoon is for a node that has not been heard from lately.
func (c *Client) probeSoon(now clock.Time) { c.probeAt = now.Add(c.patience() / 4) }

func (c *Client) answered(lease ipc.Lease, now clock.Time) {
	c.renewal = renewal{renewAt: lease.Renew, probeAt: now.Add(c.patience()), silentAt: clock.Never}
}
