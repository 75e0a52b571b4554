// Package client takes cluster-wide locks through the local ralock agent, or
// through members on other hosts.
//
// Start with [Dial] or [DialServers], and [Client.Lock]. A node embedded with package node has
// the same methods.
package client

import (
	"sync"
	"time"

	"github.com/ralock/ralock/internal/attach"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lease"
)

// Client is a connection to a node. It is safe for concurrent use, and
// goroutines that share it exclude each other like any other holders.
//
// If the agent goes away, the client connects again, to another member if it can.
// Held locks and their tokens are kept if it succeeds before their lease ends.
// Waiters keep their place, and give up after a minute without an agent.
type Client struct {
	// sending keeps commands in order. It is taken before mu, and not under it: an
	// embedded node delivers events from within Send.
	sending sync.Mutex
	sent    []ipc.Command // memory for the next ones

	mu      sync.Mutex
	session *lease.Client // all the rules
	calls   map[uint64]*call
	closed  bool

	conn   attach.Conn // nil while there is no agent
	socket *socketConn // conn, if it is one
	redial redial
	// listening says that a holder needs the socket read even though no answer is awaited.
	listening bool

	timer   *time.Timer
	timerAt clock.Time
}

func newClient(id uint64) *Client {
	return &Client{session: lease.New(id), calls: map[uint64]*call{}, timerAt: clock.Never}
}

func init() {
	attach.Client = func(conn attach.Conn) (any, func(*ipc.Event)) {
		c := newClient(0) // it ends with its node, so it has nothing to resume
		c.conn = conn
		c.session.Connected(ipc.Node{Version: ipc.Version}, boottime.Now())
		return c, func(e *ipc.Event) { c.deliver(nil, e) }
	}
}

// Close releases all locks, with the outcome [Failed], and ends all waits. Stop
// the work under them first.
func (c *Client) Close() error {
	c.mu.Lock()
	now := boottime.Now()
	claims := c.session.Claims()
	// Waiters go first, or they would enter as the holders left.
	for _, held := range []bool{false, true} {
		for _, claim := range claims {
			if claim.State != lease.Ended && (claim.State == lease.Held) == held {
				c.session.Release(claim, ipc.Failed, now)
				claim.Owner.(*Lock).abandonLocked(held)
			}
		}
	}
	c.followLocked(now)
	c.closed = true
	c.failCallsLocked(ErrClosed)
	if c.redial.cancel != nil {
		c.redial.cancel()
	}
	c.mu.Unlock()
	c.flush()

	c.mu.Lock()
	conn := c.conn
	c.conn, c.socket = nil, nil
	c.session.Disconnected("", now)
	if c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	if conn != nil {
		conn.Close()
	}
	return nil
}

// flush sends the commands that the session has left.
func (c *Client) flush() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	conn, commands := c.conn, c.session.TakeCommands(c.sent)
	_, waiting := c.session.Counts()
	alone := waiting+len(c.calls) <= 1
	c.mu.Unlock()
	if conn != nil && len(commands) > 0 {
		conn.Send(commands, alone)
	}
	const mostKept = 256
	c.sent = commands
	if cap(commands) > mostKept {
		c.sent = nil
	}
}

// deliver handles an event that came on a socket or, with nil, from an embedded node.
func (c *Client) deliver(s *socketConn, e *ipc.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s != c.socket { // the client has left it
		return
	}
	if s != nil && e.ID == 0 && e.Text != "" {
		s.farewell = e.Text
	}
	if pending := c.calls[e.ID]; pending != nil {
		c.callEventLocked(pending, e)
		return
	}
	now, unsent := boottime.Now(), c.session.Unsent()
	c.session.Handle(e, now)
	c.followLocked(now)
	if c.session.Unsent() > unsent {
		go c.flush() // an embedded node has its mutex
	}
}

// leaseCheck is the longest time between looks at the lease. Go's timers stand
// still while the machine is suspended, so a long one could fire far too late.
const leaseCheck = 100 * time.Millisecond

// followLocked tells the callers what the session has settled, dials if need be, and
// sets the timer.
func (c *Client) followLocked(now clock.Time) {
	c.tellLocked()
	c.ensureDialLocked()
	wake := c.session.Wake()
	if wake == clock.Never || wake >= c.timerAt || c.closed {
		return
	}
	c.timerAt = min(wake, now.Add(leaseCheck))
	if c.timer == nil {
		c.timer = time.AfterFunc(c.timerAt.Sub(now), c.tick)
	} else {
		c.timer.Reset(c.timerAt.Sub(now))
	}
}

func (c *Client) tellLocked() {
	for _, claim := range c.session.TakeSettled() {
		claim.Owner.(*Lock).settledLocked()
	}
}

// tick renews the lease, and notices its end, for as long as any lock needs it.
func (c *Client) tick() {
	c.mu.Lock()
	c.session.Tick(boottime.Now())
	c.tellLocked()
	if c.session.Unsent() > 0 { // for the answer to a renewal
		c.listenLocked()
	}
	c.mu.Unlock()
	c.flush()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.timerAt = clock.Never
	c.followLocked(boottime.Now())
}
