package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

const (
	maxClients = 10_000
	// clientBacklog holds a grant for every claim that a node may have. A
	// client that lets more go unread is dropped.
	clientBacklog = 16 << 20
	// clientsBacklog bounds what all clients together leave unread. Past it, those
	// that have gone longest without reading are dropped.
	clientsBacklog = 32 << 20
	helloWait      = 10 * time.Second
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
	stream := netio.NewSocket(conn)
	frames := frame.NewReader(stream)
	hello, direct, err := n.readHello(stream, frames)
	if err != nil {
		refuse(conn, err.Error())
		return
	}
	s := n.openSession(stream, &hello, direct)
	if s == nil {
		return
	}
	defer n.unread.Add(s.out)()
	end := command{from: s, end: outOfReach}
	err = n.readCommands(s, frames)
	switch unsent := s.out.Err(); {
	case unsent != nil:
		n.later(func() { n.log.Warn().Int("pid", s.pid).Err(unsent).Msg("dropped a client") })
	case errors.Is(err, frame.ErrMalformed):
		n.later(func() { n.log.Warn().Int("pid", s.pid).Err(err).Msg("dropped a client") })
		s.tell(&ipc.Event{Kind: ipc.Refused, Text: err.Error()})
	case direct && (err == io.EOF || errors.Is(err, syscall.ECONNRESET)):
		end.end = clientGone
	}
	n.post(&end)
	<-s.out.Done() // the session's end closes it
}

// readCommands returns why it could read no more.
func (n *Node) readCommands(s *session, frames *frame.Reader) error {
	for c := (command{from: s}); ; {
		if err := frames.Read(&c.Command); err != nil {
			return err
		}
		if err := c.Check(); err != nil {
			s.tell(&ipc.Event{Kind: ipc.Refused, ID: c.ID, Text: err.Error()})
			continue
		}
		if !n.post(&c) {
			return n.ctx.Err()
		}
	}
}

// readHello returns a client's first frame, and whether its connection is direct.
func (n *Node) readHello(stream *netio.Socket, frames *frame.Reader) (hello ipc.Command, direct bool, err error) {
	defer context.AfterFunc(n.ctx, func() { stream.Close() })()
	_ = stream.SetReadDeadline(time.Now().Add(helloWait))
	defer stream.SetReadDeadline(time.Time{})
	direct, err = stream.PeekDirect()
	if err == nil {
		err = frames.Read(&hello)
	}
	switch {
	case err != nil || hello.Op != ipc.OpHello:
		err = errors.New("the first frame must be a hello")
	case hello.ID < ipc.Version1 || hello.ID > ipc.Version:
		err = fmt.Errorf("it speaks versions %d to %d of the socket protocol, and this client version %d; upgrade the older one",
			ipc.Version1, ipc.Version, hello.ID)
	}
	return hello, direct, err
}

// openSession welcomes a client. It returns nil if the node has stopped.
func (n *Node) openSession(stream *netio.Socket, hello *ipc.Command, direct bool) *session {
	s := &session{conn: stream.Conn.(*net.UnixConn), program: ipc.ProgramName(hello.Text), version: hello.ID}
	s.Session = core.NewSession(s, core.Client{Version: s.version, Direct: direct})
	s.pid, s.uid = stream.PeerCredentials()
	s.admin = n.isAdmin(s.uid, stream)
	s.ownPIDs = hello.PID != 0 && hello.PID != s.pid

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil
	}
	s.out = netio.NewOutbox(stream, stream, clientBacklog)
	s.callState = newCallState(n.ctx)
	n.sessions[s] = struct{}{}
	welcome := n.site.Welcome(s.Session)
	s.tell(&welcome)
	return s
}
