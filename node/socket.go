package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

const (
	maxClients = 10_000
	// clientBacklog holds a grant for every claim that a node may have. A
	// client that lets more go unread is dropped.
	clientBacklog = 16 << 20
	helloWait     = 10 * time.Second
)

func (n *Node) acceptClients() {
	slots := make(chan struct{}, maxClients)
	for failing := false; ; {
		conn, err := n.listener.Accept()
		if n.ctx.Err() != nil {
			if err == nil {
				conn.Close()
			}
			return
		}
		if err != nil { // out of descriptors, most likely; clients wait in the listen queue
			if !failing {
				n.log.Error().Err(err).Msg("cannot accept clients for now")
			}
			failing = true
			time.Sleep(50 * time.Millisecond)
			continue
		}
		failing = false
		select {
		case slots <- struct{}{}:
			n.clientWork.Go(func() {
				n.serveClient(conn.(*net.UnixConn))
				<-slots
			})
		default:
			refuse(conn, fmt.Sprintf("it already has %d clients, which is the limit", maxClients))
		}
	}
}

func refuse(conn net.Conn, why string) {
	_ = frame.Write(conn, &ipc.Event{Kind: ipc.Refused, Text: why}) // the first write cannot block
	conn.Close()
}

// serveClient reads a client's commands and passes them to the requester.
func (n *Node) serveClient(conn *net.UnixConn) {
	defer conn.Close()
	socket := netio.NewSocket(conn)
	frames := frame.NewReader(socket)
	s := n.greetClient(conn, socket, frames)
	if s == nil {
		return
	}
	c := command{from: s}
	for c.ended == nil {
		if c.ended = frames.Read(&c.Command); c.ended != nil {
			// Only the client's own goodbye shows that its work is over.
			if unsent := s.out.Err(); unsent != nil {
				c.ended = fmt.Errorf("%w: %v", errDropped, unsent)
			} else if c.ended != io.EOF && !errors.Is(c.ended, syscall.ECONNRESET) {
				s.emit(ipc.Event{Kind: ipc.Refused, Text: c.ended.Error()})
				c.ended = fmt.Errorf("%w: %v", errDropped, c.ended)
			}
		} else if c.Op == ipc.OpAcquire {
			if err := c.Request.Check(); err != nil {
				s.emit(ipc.Event{Kind: ipc.Refused, ID: c.ID, Text: err.Error()})
				continue
			}
		}
		if !n.post(c) {
			break
		}
	}
	<-s.out.Done() // the session's end closes it
}

// greetClient returns a new session, or nil if the client is turned away.
func (n *Node) greetClient(conn *net.UnixConn, socket *netio.Socket, frames *frame.Reader) *session {
	var hello ipc.Command
	_ = conn.SetReadDeadline(time.Now().Add(helloWait))
	stop := context.AfterFunc(n.ctx, func() { conn.Close() })
	err := frames.Read(&hello)
	stop()
	_ = conn.SetReadDeadline(time.Time{})
	switch {
	case err != nil || hello.Op != ipc.OpHello:
		refuse(conn, "the first frame must be a hello")
		return nil
	case hello.ID != ipc.Version:
		refuse(conn, fmt.Sprintf("it speaks version %d of the socket protocol, and this client version %d; upgrade the older one", ipc.Version, hello.ID))
		return nil
	}

	out := netio.NewOutbox(socket, socket, clientBacklog)
	s := &session{out: out, tickets: map[uint64]*ticket{}}
	s.pid, s.uid = peerCredentials(conn)
	s.program = ipc.ProgramName(hello.Text)
	queue := netio.Queuer[ipc.Event](out)
	s.emit = func(e ipc.Event) { queue(e); out.Post() }
	s.close = func() {
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		_ = conn.SetReadDeadline(time.Now())
		out.Close()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		out.Close()
		return nil
	}
	n.sessions[s] = struct{}{}
	s.emit(ipc.Event{Kind: ipc.Welcome, ID: ipc.Version})
	return s
}
