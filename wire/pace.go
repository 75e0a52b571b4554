package wire

import (
	"net"
	"time"
)

// pacer lets heartbeats go before handshakes. Handshakes compute one at a time,
// and after each stretch of work the rest of the node gets as long again. One that
// waits for the network holds nothing, so a frozen peer delays no other.
type pacer struct {
	turn chan time.Time // holds, while nobody computes, the end of the rest
}

const (
	leastWork   = 100 * time.Microsecond // less is not worth a timer
	longestRest = 2 * time.Millisecond   // longer work was not work: the process was kept waiting
)

func newPacer() pacer {
	p := pacer{make(chan time.Time, 1)}
	p.turn <- time.Time{}
	return p
}

// pacedConn holds the turn between its reads, from begin until end.
type pacedConn struct {
	net.Conn
	pacer pacer
	since time.Time // when it took the turn, or zero outside a handshake
}

// begin waits for a turn. Call end before another goroutine reads.
func (c *pacedConn) begin() {
	time.Sleep(time.Until(<-c.pacer.turn))
	c.since = time.Now()
}

func (c *pacedConn) end() {
	rested := time.Now()
	if work := rested.Sub(c.since); work >= leastWork {
		rested = rested.Add(min(work, longestRest))
	}
	c.since = time.Time{}
	c.pacer.turn <- rested
}

func (c *pacedConn) Read(p []byte) (int, error) {
	if !c.since.IsZero() {
		c.end()
		defer c.begin()
	}
	return c.Conn.Read(p)
}
