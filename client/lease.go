package client

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// One lease covers all of a client's locks. The node counts it from the time
// that the client put on its latest question, so an answer that is read late
// promises no more than it should.

// leaseCheck is the longest time between looks at the lease. Go's timers stand
// still while the machine is suspended, so a long one could fire far too late.
const leaseCheck = 100 * time.Millisecond

// renewLocked takes a lease from the node, and starts the grants that it covers.
func (c *Client) renewLocked(lease ipc.Lease, now clock.Time) {
	c.checkLeaseLocked(now) // a lapse is final, whatever comes after it
	c.lease = ipc.Lease{Renew: lease.Renew, Stop: max(c.lease.Stop, lease.Stop), Gone: max(c.lease.Gone, lease.Gone)}
	// After a long wait, the question that the lease counts from is old.
	if now >= min(c.lease.Renew, c.lease.Stop) {
		c.scheduleLocked(0)
		return
	}
	for i, l := range c.stale {
		if c.stale[i] = nil; l.state == granted {
			l.state = held
			c.held++
			l.wakeWaiter()
		}
	}
	c.stale = c.stale[:0]
	if !c.ticking {
		c.scheduleLocked(min(leaseCheck, c.lease.Renew.Sub(now)))
	}
}

func (c *Client) scheduleLocked(d time.Duration) {
	c.ticking = true
	if c.timer == nil {
		c.timer = time.AfterFunc(d, c.tick)
	} else {
		c.timer.Reset(d)
	}
}

// tick renews the lease, and notices its end, for as long as any lock needs it.
func (c *Client) tick() {
	c.mu.Lock()
	now := boottime.Now()
	c.checkLeaseLocked(now)
	conn := c.conn
	if c.ticking = conn != nil && c.held+len(c.stale) > 0; !c.ticking {
		c.mu.Unlock()
		return
	}
	due, next := now >= c.lease.Renew, leaseCheck
	for _, t := range []clock.Time{c.lease.Renew, c.lease.Stop} {
		if t > now {
			next = min(next, t.Sub(now))
		}
	}
	c.scheduleLocked(next)
	c.mu.Unlock()
	if due {
		conn.Send(ipc.Command{Op: ipc.OpRenew, Sent: now})
	}
}

func (c *Client) checkLeaseLocked(now clock.Time) {
	if c.held == 0 || now < c.lease.Stop {
		return
	}
	cause := fmt.Errorf("%w: its lease could not be renewed in time", ErrLost)
	for _, l := range c.locks {
		if l.state == held {
			c.loseLocked(l, cause)
		}
	}
}

func (c *Client) loseLocked(l *Lock, cause error) {
	l.gone = min(c.lease.Gone, boottime.Now().Add(c.lease.Grace()))
	c.dropLocked(l, cause)
}

// dropLocked ends a held lock.
func (c *Client) dropLocked(l *Lock, cause error) {
	delete(c.locks, l.id)
	c.held--
	l.state, l.cause = ended, cause
	if l.cancel != nil {
		l.cancel(cause)
	}
}
