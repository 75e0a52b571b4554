package client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lease"
	"github.com/ralock/ralock/internal/remote"
)

// A client dials in the background while it has something to ask, and either no connection
// or one that the session would rather leave. An idle client never dials, so the death
// of a member costs the others no handshake for it.

// redial is the state of that search. The client's mutex guards it.
type redial struct {
	dialer  dialer             // nil in an embedded node
	cancel  context.CancelFunc // ends the search; nil while there is none
	awaited *dialResult        // by calls that have yet to be sent

	dialedAt clock.Time
	lostAt   clock.Time
	failures int // since the last connection

	// Of the last connection.
	remote  bool
	addr    string
	cluster uint64
}

// dialResult is how the next dial ends.
type dialResult struct {
	done chan struct{}
	err  error
}

func (r *redial) noteConnection(s *socketConn) {
	r.failures, r.remote, r.addr, r.cluster = 0, s.node.Remote, s.addr, cmp.Or(s.node.Cluster, r.cluster)
}

// pause returns the time from one dial to the next. A holder has only what is left of its
// lease. But a remote dial costs each member a handshake, and thousands may be dialing.
func (r *redial) pause(holding bool) time.Duration {
	const shortest = 20 * time.Millisecond
	var longest time.Duration
	switch {
	case r.remote && holding:
		longest = 250 * time.Millisecond
	case r.remote:
		longest = time.Second
	case holding:
		longest = shortest
	default:
		longest = 100 * time.Millisecond
	}
	pause := min(shortest<<min(r.failures, 10), longest)
	return pause - rand.N(pause/4)
}

func (r *redial) announce(err error) {
	if r.awaited != nil {
		r.awaited.err = err
		close(r.awaited.done)
		r.awaited = nil
	}
}

func (c *Client) needsDialLocked() bool {
	if c.conn != nil && !c.session.Restless() || c.closed {
		return false
	}
	held, waiting := c.session.Counts()
	return held+waiting+len(c.calls) > 0 || c.redial.awaited != nil
}

func (c *Client) ensureDialLocked() {
	if c.redial.cancel == nil && c.needsDialLocked() {
		ctx, cancel := context.WithCancel(context.Background())
		c.redial.cancel = cancel
		go c.search(ctx)
	}
}

// awaitDialLocked returns how the next dial ends. It lets go of the mutex meanwhile.
func (c *Client) awaitDialLocked(ctx context.Context) error {
	if c.redial.awaited == nil {
		c.redial.awaited = &dialResult{done: make(chan struct{})}
	}
	result := c.redial.awaited
	c.ensureDialLocked()
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-result.done:
		return result.err
	case <-ctx.Done():
		return withContext(ctx, errSilent)
	}
}

// moveIfRestless reports whether the client had a reason to dial, and found a fit member.
func (c *Client) moveIfRestless(ctx context.Context) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session.Restless() && ctx.Err() == nil && c.awaitDialLocked(ctx) == nil && !c.session.Restless()
}

// search dials for as long as that is needed.
func (c *Client) search(ctx context.Context) {
	r := &c.redial
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.needsDialLocked() {
		held, _ := c.session.Counts()
		holding := held > 0 || c.session.Resuming()
		wish := remote.Wish{FitOnly: c.conn != nil, Holding: holding, Last: r.addr, Cluster: r.cluster}
		due := r.dialedAt.Add(r.pause(holding))
		r.failures++ // until there is a new connection
		c.mu.Unlock()

		time.Sleep(boottime.Until(due))
		s, err := r.dialer.dial(ctx, wish)
		if err == nil {
			c.adopt(s)
		} else {
			err = dialFailure(err)
		}

		c.mu.Lock()
		r.dialedAt = boottime.Now()
		r.announce(err)
		if err != nil && c.conn == nil {
			c.failWaitersLocked(err)
		}
	}
	r.announce(nil) // the connection has got well, or the client is closed
	r.cancel()
	r.cancel = nil
}

// failWaitersLocked ends the waits that have gone too long without an agent, or all
// of them if the key is refused. Holders go on until their lease ends.
func (c *Client) failWaitersLocked(err error) {
	const (
		patience    = time.Minute
		tryPatience = 10 * time.Second // two default leases, like a failover
	)
	now := boottime.Now()
	for _, claim := range c.session.Claims() {
		l := claim.Owner.(*Lock)
		waited := now.Sub(max(c.redial.lostAt, l.asked))
		hopeless := errors.Is(err, ErrDenied) || waited > patience || claim.Request.Try && waited > tryPatience
		if claim.State == lease.Waiting && hopeless {
			c.session.Release(claim, ipc.Unused, now)
			l.decideLocked(err)
		}
	}
}
