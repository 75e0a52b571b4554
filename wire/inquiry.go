package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership/founding"
)

const (
	// inquiryIdle is how long an agent waits to be asked again.
	inquiryIdle = 10 * time.Second
	// An inquiry makes few connections at once, or those of many founders would
	// time out together. One that is slow gives up its turn, and goes on.
	inquiryTurns = 4
	longestTurn  = 250 * time.Millisecond
)

// Inquiry asks agents whether they have a cluster, or would found one. Every founder asks
// every other several times, so it keeps its connections from one round to the next.
type Inquiry struct {
	self  Identity
	tls   *tls.Config
	zone  string
	turns chan struct{}

	mu   sync.Mutex
	kept map[string]*greeted // by address, while not in use
}

// again asks for another report on the same connection.
type again struct{}

func (*again) Fields(c *frame.Codec) {
	frame.Uint(c, new(uint8)) // a frame cannot be empty
	c.IgnoreRest()
}

// Inquire returns an inquiry, which the caller must close.
func (m *Mesh) Inquire() *Inquiry { return newInquiry(m.identity(), m.tls, m.zone()) }

func newInquiry(self Identity, config *tls.Config, zone string) *Inquiry {
	return &Inquiry{self: self, tls: config, zone: zone, turns: make(chan struct{}, inquiryTurns), kept: map[string]*greeted{}}
}

// Ask returns the report of whichever agent is at addr. It is newer than the call.
func (q *Inquiry) Ask(ctx context.Context, addr string) (founding.Report, error) {
	if g := q.swap(addr, nil); g != nil {
		_ = g.socket.SetDeadline(time.Now().Add(handshakeTimeout))
		_ = frame.Write(g, &again{}) // reading fails too
		answer, err := q.read(ctx, addr, g)
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) { // otherwise it may have restarted
			return answer, err
		}
	}
	g, err := q.connect(ctx, addr)
	if err != nil {
		return founding.Report{}, err
	}
	return q.read(ctx, addr, g)
}

// Close ends the connections. No call of Ask may be under way.
func (q *Inquiry) Close() {
	for _, g := range q.kept {
		g.socket.Close()
	}
}

func (q *Inquiry) connect(ctx context.Context, addr string) (*greeted, error) {
	select {
	case q.turns <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	endTurn := sync.OnceFunc(func() { <-q.turns })
	defer endTurn()
	defer time.AfterFunc(longestTurn, endTurn).Stop()

	dialer := net.Dialer{Timeout: handshakeTimeout}
	tcp, err := dialer.DialContext(ctx, "tcp", withZone(addr, q.zone))
	if err != nil {
		return nil, err
	}
	socket := netio.NewSocket(tcp)
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	g, err := greet(tls.Client(socket, q.tls), socket, &hello{Identity: q.self, wantsReport: true})
	if g == nil { // otherwise the error only says why the two could not link
		socket.Close()
		return nil, err
	}
	return g, nil
}

// read takes an answer, and keeps the connection if it still works.
func (q *Inquiry) read(ctx context.Context, addr string, g *greeted) (founding.Report, error) {
	defer context.AfterFunc(ctx, func() { g.socket.Close() })()
	var answer report
	if err := g.frames.Read(&answer); err != nil {
		g.socket.Close()
		return founding.Report{}, err
	}
	if other := q.swap(addr, g); other != nil { // two names led to one address
		other.socket.Close()
	}
	return answer.Report, nil
}

// swap keeps g, which may be nil, and returns what was kept before.
func (q *Inquiry) swap(addr string, g *greeted) *greeted {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := q.kept[addr]
	delete(q.kept, addr)
	if g != nil {
		q.kept[addr] = g
	}
	return before
}
