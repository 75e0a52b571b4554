package client

import (
	"io"
	"math"
	"net"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

// congestion is the unsent bytes at which the client takes no more requests. So
// the outbox never fills, which would close the connection under the holders.
const congestion = 64 << 20

// socketConn is a connection to an agent: on its Unix socket, or over TLS.
type socketConn struct {
	socket *netio.Socket
	node   ipc.Node // as it was at the welcome
	addr   string   // of the member, if it is over TLS
	out    *netio.Outbox

	reading  bool // under the client's mutex; the reader owns the rest
	events   *frame.Reader
	event    ipc.Event
	farewell string // why the node is about to hang up
}

// newSocketConn takes a connection that has been welcomed. The stream is the socket, or TLS over it.
func newSocketConn(socket *netio.Socket, stream io.Writer, events *frame.Reader, node ipc.Node) *socketConn {
	return &socketConn{socket: socket, node: node, out: netio.NewOutbox(stream, socket, math.MaxInt), events: events}
}

func (s *socketConn) Send(commands []ipc.Command, alone bool) {
	for i := range commands {
		s.out.Queue(&commands[i])
	}
	if alone {
		s.out.Flush()
	} else {
		s.out.Post()
	}
}

func (s *socketConn) congested() bool { return s.out.Backlog() > congestion }

func (s *socketConn) Close() {
	s.interrupt() // a waiter that reads need not sit out the wait below
	_ = s.socket.SetWriteDeadline(time.Now().Add(time.Second))
	<-s.out.Close() // the last releases carry outcomes
	if tcp, ok := s.socket.Conn.(*net.TCPConn); ok {
		awaitHangUp(tcp)
	}
	s.socket.Close()
}

// awaitHangUp gives the member a moment to close first. Closing with events unread
// would reset the connection, which can lose the last releases.
func awaitHangUp(tcp *net.TCPConn) {
	defer time.AfterFunc(250*time.Millisecond, func() { tcp.Close() }).Stop()
	_ = tcp.CloseWrite()
	_ = tcp.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, tcp)
}

// read takes an event, and delivers it with all that came along.
func (s *socketConn) read(deliver func(*socketConn, *ipc.Event), wait bool) error {
	s.socket.SetReadWaits(wait)
	for more := true; more; more = s.events.More() {
		if err := s.events.Read(&s.event); err != nil {
			return err
		}
		deliver(s, &s.event)
	}
	return nil
}

// interrupt makes read return [os.ErrDeadlineExceeded].
func (s *socketConn) interrupt() { _ = s.socket.SetReadDeadline(time.Unix(1, 0)) }
