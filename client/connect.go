package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/socket"
)

// Dial connects to the agent at a Unix socket. With "" it uses $RALOCK_SOCKET,
// or else finds the user's agent or the system's. The context bounds only the
// dial. Without an agent, the error is [ErrUnavailable].
func Dial(ctx context.Context, path string) (*Client, error) {
	path, err := socket.Find(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	c := newClient(path)
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// File returns a duplicate of the connection to the agent. The agent frees a
// vanished client's locks only once every duplicate is closed, so a child
// process that inherits it keeps them held. Do not read or write it, nor call
// its Fd method, which would make the client's own reads block.
//
// An embedded node has no connection, so there it fails with [ErrUnavailable].
func (c *Client) File() (*os.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket == nil {
		return nil, fmt.Errorf("%w: there is no connection to an agent", ErrUnavailable)
	}
	return c.socket.conn.File()
}

// connect dials the agent, and asks again for whatever is being waited for.
func (c *Client) connect(ctx context.Context) error {
	s, err := dialAgent(ctx, c.path)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		s.Close()
		return ErrClosed
	}
	c.conn, c.socket, c.redialing = s, s, false
	c.session.Connected(ipc.Node{Version: s.version}, boottime.Now())
	c.tellLocked()
	c.ensureReaderLocked()
	c.mu.Unlock()
	c.flush()
	return nil
}

// disconnected gives up a connection that could not be read.
func (c *Client) disconnected(s *socketConn, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != s { // Close has seen to it
		return
	}
	why, linger := "the agent went away", time.Duration(0)
	if !errors.Is(cause, io.EOF) && !errors.Is(cause, syscall.ECONNRESET) {
		// The agent may be well, and would take a close to mean that the work is over.
		why, linger = cause.Error(), boottime.Until(c.session.LeaseEnd())
	}
	time.AfterFunc(linger, s.Close)

	c.conn, c.socket = nil, nil
	if held, waiting := c.session.Counts(); held+waiting+len(c.calls) > 0 {
		c.startRedialLocked()
	}
	c.failCallsLocked(fmt.Errorf("%w: %s", ErrUnavailable, why))
	c.session.Disconnected(why, boottime.Now())
	c.tellLocked()
}

func (c *Client) startRedialLocked() {
	if !c.redialing && !c.closed {
		c.redialing = true
		go c.redial()
	}
}

// redial looks for the agent for as long as anyone waits for it.
func (c *Client) redial() {
	const interval = 100 * time.Millisecond
	for since := boottime.Now(); ; time.Sleep(interval) {
		err := c.connect(context.Background())
		if err == nil || !c.keepWaiting(since, err) {
			return
		}
	}
}

// keepWaiting fails the waiters that have gone too long without an agent, and
// reports whether any are left.
func (c *Client) keepWaiting(since clock.Time, err error) bool {
	const (
		patience    = time.Minute
		tryPatience = 10 * time.Second // two default leases, like a failover
	)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := boottime.Now()
	for _, claim := range c.session.Claims() {
		l := claim.Owner.(*Lock)
		if waited := now.Sub(max(since, l.asked)); waited > patience || claim.Request.Try && waited > tryPatience {
			c.session.Release(claim, ipc.Unused, now)
			l.decideLocked(err)
		}
	}
	_, waiting := c.session.Counts()
	c.redialing = waiting > 0
	return c.redialing
}
