package client

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/netio"
)

// One goroutine at a time reads the agent's socket. A caller that waits for an answer
// does so itself if the socket is free, since passing a grant from another goroutine
// wakes another thread; that gives a lone client 40% more locks. Otherwise a
// goroutine in the background reads, for as long as anything is awaited.
//
// A brief holder needs neither. That delays no news of a loss: each way of
// learning of one first reads what has arrived, and Context leaves a reader running.

// readUntil reads until ctx ends or done, which is called under the mutex, reports true.
// It returns at once if someone else is reading.
func (c *Client) readUntil(ctx context.Context, done func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.socket
	if s == nil || s.reading {
		return
	}
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, s.interrupt)()
	}
	c.readWhileLocked(s, true, func() bool { return !done() && ctx.Err() == nil })
}

// catchUpLocked handles what has arrived and what time has brought, without
// waiting, and returns the time.
func (c *Client) catchUpLocked() clock.Time {
	if s := c.socket; s != nil && !s.reading {
		c.readWhileLocked(s, false, func() bool { return true })
	}
	now := boottime.Now()
	c.session.Check(now)
	c.tellLocked()
	return now
}

// listenLocked has the socket read in the background until no lock is held.
func (c *Client) listenLocked() {
	c.listening = true
	c.ensureReaderLocked()
}

func (c *Client) ensureReaderLocked() {
	if s := c.socket; s != nil && !s.reading && c.needsReaderLocked() {
		s.reading = true
		go func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.readWhileLocked(s, true, c.needsReaderLocked)
		}()
	}
}

func (c *Client) needsReaderLocked() bool {
	held, waiting := c.session.Counts()
	return c.listening && held > 0 || waiting > 0 || len(c.calls) > 0
}

// readWhileLocked takes the reader's turn, and lets go of the mutex while it reads.
// Unless it may wait, it stops when nothing more has arrived.
func (c *Client) readWhileLocked(s *socketConn, wait bool, wanted func() bool) {
	s.reading = true
	for more := true; more && c.socket == s && wanted(); {
		c.mu.Unlock()
		err := s.read(c.deliver, wait)
		switch {
		case errors.Is(err, netio.ErrWouldWait):
			more = false
		case errors.Is(err, os.ErrDeadlineExceeded):
			// The interruption may have been meant for an earlier reader. This one
			// looks at its context next, so it misses none of its own.
			_ = s.socket.SetReadDeadline(time.Time{})
		case err != nil:
			c.disconnected(s, err)
		}
		c.mu.Lock()
	}
	s.reading = false
	c.ensureReaderLocked()
}
