package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clusterkey"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

// Bounds on what strangers, or a storm of clients, can cost a member.
const (
	maxWaiting     = 4096 // in a line; more are closed
	maxHandshakes  = 1024 // under way for a line; a new one closes the oldest
	handshakeBytes = 16 << 10
	handshakeTime  = 5 * time.Second

	// Handshakes compute one at a time, and rest after each stint. An agent has one
	// thread, which looks at its other sockets only when it has nothing to run.
	stint = 2 * time.Millisecond
	rest  = 500 * time.Microsecond
)

// Guest is a client that has shown a valid key, and said hello.
type Guest struct {
	Link
	Rights Rights
	Hello  ipc.Command
}

// Link is a connection between a client and a member.
type Link struct {
	Stream *tls.Conn
	Socket *netio.Socket // under Stream; closing it never blocks
	Frames *frame.Reader // of Stream
}

// Door makes a member's handshakes with clients. Those that are under way go first,
// and then clients that hold locks, since those must resume before their leases end.
type Door struct {
	authorities []authority
	admit       func(*Guest)
	deny        func(from string, why error)

	holders, others line
	wanted          chan *turnConn // by handshakes that have read something
	returned        chan struct{}  // the turn

	mu     sync.Mutex
	closed bool
}

// line is the clients of one rank.
type line struct {
	waiting  chan arrival
	underWay *netio.Lobby
}

func newLine() line { return line{make(chan arrival, maxWaiting), netio.NewLobby(maxHandshakes)} }

type arrival struct {
	line      *line
	socket    *netio.Socket
	authority *authority
	at        time.Time
}

// NewDoor returns a door that calls admit or deny for each client. Neither may block.
func NewDoor(ring clusterkey.Ring, admit func(*Guest), deny func(from string, why error)) (*Door, error) {
	all, err := authorities(ring)
	return &Door{
		authorities: all, admit: admit, deny: deny,
		holders: newLine(), others: newLine(), wanted: make(chan *turnConn), returned: make(chan struct{}),
	}, err
}

// Knock queues a connection, whose TLS hello is given but is still to be read. It never waits.
func (d *Door) Knock(socket *netio.Socket, hello *tls.ClientHelloInfo) {
	// A client that asks for an unknown authority is shown the first, and refuses it.
	asked := slices.IndexFunc(d.authorities, func(a authority) bool { return a.certificate.Subject.CommonName == hello.ServerName })
	l := &d.others
	if asked >= 0 && slices.Contains(hello.SupportedProtos, holderProtocol) {
		l = &d.holders
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || len(l.waiting) == maxWaiting {
		socket.Close()
		return
	}
	l.waiting <- arrival{l, socket, &d.authorities[max(asked, 0)], time.Now()}
}

// Run gives out turns until ctx ends, which also ends the handshakes under way.
func (d *Door) Run(ctx context.Context) {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	for worked := time.Duration(0); ctx.Err() == nil; {
		next, a := d.next(ctx)
		began := time.Now()
		switch {
		case next != nil:
			next.granted <- struct{}{}
		case a.socket == nil:
			return
		case time.Since(a.at) > handshakeTime || a.socket.HasEnded(): // it has found another member
			a.socket.Close()
			continue
		default:
			handshakes.Go(func() { d.handshake(ctx, a) })
		}
		select {
		case <-d.returned:
		case <-ctx.Done():
		}
		worked += time.Since(began)
		if worked > stint {
			time.Sleep(rest)
			worked = 0
		}
	}
}

// next returns a handshake to go on with, or else one to begin, or neither if ctx has ended.
func (d *Door) next(ctx context.Context) (c *turnConn, a arrival) {
	select {
	case c = <-d.wanted:
		return c, a
	default:
	}
	if len(d.holders.waiting) > 0 {
		return nil, <-d.holders.waiting
	}
	select {
	case c = <-d.wanted:
	case a = <-d.holders.waiting:
	case a = <-d.others.waiting:
	case <-ctx.Done():
	}
	return c, a
}

// Close turns away the clients that wait, and all later ones. Run must not be running.
func (d *Door) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for _, queue := range []chan arrival{d.holders.waiting, d.others.waiting} {
		for len(queue) > 0 {
			(<-queue).socket.Close()
		}
	}
}

// handshake starts with the turn.
func (d *Door) handshake(ctx context.Context, a arrival) {
	conn := &turnConn{Socket: a.socket, door: d, stopped: ctx.Done(), granted: make(chan struct{}, 1), allowed: handshakeBytes}
	leave := a.line.underWay.Enter(a.socket)
	spare := context.AfterFunc(ctx, func() { a.socket.Close() })
	_ = a.socket.SetDeadline(time.Now().Add(handshakeTime))
	guest, err := d.greet(conn, a.authority)
	leave()
	spare()
	conn.yield()
	if err != nil {
		a.socket.Close()
		return
	}
	conn.door = nil
	_ = a.socket.SetDeadline(time.Time{})
	d.admit(guest)
}

func (d *Door) greet(conn *turnConn, by *authority) (*Guest, error) {
	stream := tls.Server(conn, by.serverConfig())
	g := &Guest{Link: Link{Stream: stream, Socket: conn.Socket, Frames: frame.NewReader(stream)}}
	// Closing with the hello unread would reset the connection, and lose a refusal.
	if err := g.Frames.Read(&g.Hello); err != nil {
		if isBadCertificate(err) {
			d.deny(conn.RemoteAddr().String(), errors.New("its key is not from this cluster's key"))
		}
		return nil, err
	}
	rights, signed := rightsIn(stream.ConnectionState().PeerCertificates[0], by.certificate)
	err := rights.CheckTime(time.Now())
	if !signed {
		err = errors.New("this cluster's key did not sign the client key")
	}
	if err != nil {
		d.deny(conn.RemoteAddr().String(), err)
		_ = frame.Write(stream, &ipc.Event{Kind: ipc.Denied, Text: err.Error()})
		return nil, err
	}
	g.Rights = rights
	return g, nil
}

// turnConn holds the door's turn between its reads, so a handshake that waits for
// the network delays no other.
type turnConn struct {
	*netio.Socket
	door    *Door // nil once the client is admitted
	stopped <-chan struct{}
	granted chan struct{}
	allowed int // bytes
}

func (c *turnConn) Read(p []byte) (int, error) {
	if c.door == nil {
		return c.Socket.Read(p)
	}
	if c.allowed == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	p = p[:min(len(p), c.allowed)]
	c.SetReadWaits(false)
	n, err := c.Socket.Read(p)
	c.SetReadWaits(true)
	if errors.Is(err, netio.ErrWouldWait) {
		c.yield()
		n, err = c.Socket.Read(p)
		c.awaitTurn()
	}
	c.allowed -= n
	return n, err
}

func (c *turnConn) yield() {
	select {
	case c.door.returned <- struct{}{}:
	case <-c.stopped:
	}
}

func (c *turnConn) awaitTurn() {
	select {
	case c.door.wanted <- c:
		<-c.granted
	case <-c.stopped:
	}
}
