package client

import (
	"context"
	"errors"
	"os"
	"time"
)

// One goroutine at a time reads the agent's socket. If it can, that is the one
// that waits for the answer: passing a grant to another goroutine wakes another
// thread, which takes as long as the agent does. The rest of the time, a
// goroutine in the background reads for as long as anything can come.

// listenAfter is how long a held lock may go with nobody reading, so that a
// short hold starts no goroutine. It can delay the news of a loss, but not the
// end of the lease, which is all that exclusion rests on.
const listenAfter = 10 * time.Millisecond

// listenFor reads until l is settled or ctx ends, unless someone else is reading.
func (c *Client) listenFor(ctx context.Context, l *Lock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.socket
	if s == nil || s.reading {
		return
	}
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, s.interrupt)()
	}
	s.reading = true
	for !l.settled() && ctx.Err() == nil && c.readLocked(s) {
	}
	s.reading = false
	c.listenLocked()
}

// listenLocked sees to it that the socket is read: at once if someone waits
// for an answer, and otherwise soon.
func (c *Client) listenLocked() {
	switch s := c.socket; {
	case s == nil || s.reading:
	case c.awaitedLocked():
		s.reading = true
		go func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.backgroundLocked(s)
		}()
	case c.held > 0 && !c.listenDue:
		c.listenDue = true
		time.AfterFunc(listenAfter, c.listenForHolders)
	}
}

func (c *Client) listenForHolders() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listenDue = false
	if s := c.socket; s != nil && !s.reading && c.held > 0 {
		s.reading = true
		c.backgroundLocked(s)
	}
}

// backgroundLocked reads until it has woken the last waiter, who may well be
// back, and then finds the socket free.
func (c *Client) backgroundLocked(s *socketConn) {
	for woken := c.woken; c.readLocked(s); woken = c.woken {
		if c.woken != woken && !c.awaitedLocked() {
			break
		}
	}
	s.reading = false
	c.listenLocked()
}

func (c *Client) awaitedLocked() bool { return len(c.locks) > c.held || len(c.calls) > 0 }

// readLocked waits for events, without the mutex, and handles them. It reports
// whether the connection goes on.
func (c *Client) readLocked(s *socketConn) bool {
	c.mu.Unlock()
	err := s.read(c.deliver)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// The interruption may have been meant for an earlier reader. Ours looks
		// at its context next, so one that this cancels is not missed.
		err = s.conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		c.disconnected(s.hangUp(err))
	}
	c.mu.Lock()
	return c.socket == s
}
