// Package client takes cluster-wide locks through the local ralock agent.
//
// Start with [Dial] and [Client.Lock]. A node embedded with package node has
// the same methods.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// The ways that locking fails. Test for them with [errors.Is].
var (
	// ErrBusy means that another holder has the lock.
	ErrBusy = errors.New("lock is busy")
	// ErrUnavailable means that nobody could say whether the lock is free:
	// there is no agent, no majority, or a member is silent.
	ErrUnavailable = errors.New("unavailable")
	// ErrLost means that a held lock was lost, and its work must stop.
	ErrLost = errors.New("lock was lost")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("client is closed")
	// ErrReleased ends the context of a lock that was unlocked, and is the
	// result of unlocking it again.
	ErrReleased = errors.New("lock was released")
)

// Client is a connection to a node. It is safe for concurrent use, and
// goroutines that share it exclude each other like any other holders.
//
// If the agent goes away, held locks are lost. Waiters keep waiting while the
// client tries to reconnect, for up to a minute.
type Client struct {
	dial ipc.Dialer

	mu        sync.Mutex
	conn      ipc.Conn    // nil while there is no agent
	socket    *socketConn // conn, if it is one
	listenDue bool
	woken     uint64 // counts the waits that have been ended
	redialing bool
	closed    bool
	lastID    uint64
	locks     map[uint64]*Lock // waiting or held
	calls     map[uint64]*call

	lease   ipc.Lease
	held    int // locks that depend on the lease
	stale   []*Lock
	timer   *time.Timer
	ticking bool
}

// Attach returns a client of any kind of node. It serves [Dial] and package
// node; programs use those.
func Attach(dial ipc.Dialer) (*Client, error) {
	c := &Client{dial: dial, locks: map[uint64]*Lock{}, calls: map[uint64]*call{}}
	if err := c.connect(); err != nil {
		return nil, err
	}
	return c, nil
}

// Close gives up all locks and waits. Stop the work under them first.
func (c *Client) Close() error {
	c.mu.Lock()
	conn := c.conn
	c.conn, c.socket, c.closed = nil, nil, true
	for _, l := range c.locks {
		c.endLocked(l, fmt.Errorf("%w: %w", ErrLost, ErrClosed), ErrClosed)
	}
	c.failCallsLocked(ErrClosed)
	if c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	if conn != nil {
		conn.Close()
	}
	return nil
}

// connect dials the node, and asks again for whatever is being waited for.
func (c *Client) connect() error {
	conn, err := c.dial(c.deliver)
	if err != nil {
		return err
	}
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		conn.Close()
		return ErrClosed
	}
	defer c.mu.Unlock()
	c.conn, c.redialing = conn, false
	for _, l := range c.waitersLocked() {
		l.conn = conn
		conn.Send(l.acquireCommand(boottime.Now())) // a socket, so it does not call back
	}
	c.socket, _ = conn.(*socketConn)
	c.listenLocked()
	return nil
}

func (c *Client) disconnected(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, c.socket = nil, nil
	if len(c.locks)+len(c.calls) > 0 {
		c.startRedialLocked()
	}
	c.failCallsLocked(fmt.Errorf("%w: %v", ErrUnavailable, cause))
	c.stale = nil
	for _, l := range c.locks {
		switch l.state {
		case held:
			c.loseLocked(l, fmt.Errorf("%w: %v", ErrLost, cause))
		case granted:
			l.state = waiting
		}
	}
	c.lease = ipc.Lease{}
}

func (c *Client) startRedialLocked() {
	if !c.redialing && !c.closed {
		c.redialing = true
		go c.redial()
	}
}

// redial looks for the agent for as long as anyone waits for it.
func (c *Client) redial() {
	const (
		interval    = 100 * time.Millisecond
		patience    = time.Minute
		tryPatience = 10 * time.Second // two default leases, like a failover
	)
	for since := boottime.Now(); ; time.Sleep(interval) {
		err := c.connect()
		if err == nil {
			return
		}
		c.mu.Lock()
		for _, l := range c.locks {
			waited := boottime.Now().Sub(max(since, l.asked))
			if waited > patience || l.request.Try && waited > tryPatience || errors.Is(err, ErrClosed) {
				c.endLocked(l, nil, err)
			}
		}
		c.redialing = len(c.locks) > 0
		again := c.redialing
		c.mu.Unlock()
		if !again {
			return
		}
	}
}

// deliver handles an event. An embedded node calls it with its own mutex held,
// so neither it nor anything else sends to such a node while holding c.mu.
func (c *Client) deliver(e ipc.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.Kind == ipc.Renewed {
		c.renewLocked(e.Lease, boottime.Now())
	} else if l := c.locks[e.ID]; l != nil {
		c.lockEventLocked(l, &e)
	} else if call := c.calls[e.ID]; call != nil {
		c.callEventLocked(call, &e)
	}
}

func failure(e *ipc.Event) error {
	switch e.Kind {
	case ipc.Busy:
		return fmt.Errorf("%w: %s", ErrBusy, e.Text)
	case ipc.Unavailable:
		return fmt.Errorf("%w: %s", ErrUnavailable, e.Text)
	case ipc.Lost:
		return fmt.Errorf("%w: %s", ErrLost, e.Text)
	}
	return errors.New(e.Text)
}

// withContext adds to err that ctx ended.
func withContext(ctx context.Context, err error) error {
	return fmt.Errorf("%w (%w)", err, ctx.Err())
}
