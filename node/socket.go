package node

import (
	"errors"
	"io"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/netio"
)

const (
	// clientBacklog holds a grant for every claim that a node may have. A
	// client that lets more go unread is dropped.
	clientBacklog = 16 << 20
	// clientsBacklog bounds what all clients together leave unread. Past it, those
	// that have gone longest without reading are dropped.
	clientsBacklog = 32 << 20
)

func (n *Node) acceptClients() { local.Accept(n.ctx, n.listener, n.log, &n.clientWork, n.serveLocal) }

// serveLocal serves a client on the Unix socket.
func (n *Node) serveLocal(c *local.Client) {
	user := local.UserName(c.UID)
	s := &session{socket: c.Socket}
	s.Session = core.NewSession(s, core.Client{
		Version: c.Hello.ID, Direct: c.Direct, Identity: user, Admin: n.isAdmin(c.UID, c.Socket),
		Host: n.name, User: user, Program: ipc.ProgramName(c.Hello.Text), PID: c.PID, OwnPIDs: c.HasOwnPIDs(),
	})
	n.serveSession(s, c.Socket, c.Frames, c.IsGone)
}

// serveSession reads a client's commands and passes them to the requester. isGone
// says whether a failure to read proves that the client's work is over.
func (n *Node) serveSession(s *session, stream io.Writer, frames *frame.Reader, isGone func(error) bool) {
	if !n.openSession(s, stream) {
		return
	}
	defer n.unread.Add(s.out)()
	end := command{from: s, end: outOfReach}
	err := n.readCommands(s, frames)
	switch unsent := s.out.Err(); {
	case unsent != nil:
		n.logDrop(s, unsent)
	case errors.Is(err, frame.ErrMalformed):
		n.logDrop(s, err)
		s.tell(&ipc.Event{Kind: ipc.Refused, Text: err.Error()})
	case isGone(err):
		end.end = clientGone
	}
	n.post(&end)
	<-s.out.Done() // the session's end closes it
}

func (n *Node) logDrop(s *session, why error) {
	n.later(func() { n.log.Warn().Str("host", s.Host).Int("pid", s.PID).Err(why).Msg("dropped a client") })
}

// readCommands returns why it could read no more.
func (n *Node) readCommands(s *session, frames *frame.Reader) error {
	c := command{from: s}
	for {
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

// openSession welcomes a client. It reports false if the node has stopped.
func (n *Node) openSession(s *session, stream io.Writer) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	s.out = netio.NewOutbox(stream, s.socket, clientBacklog)
	s.callState = newCallState(n.ctx)
	n.sessions[s] = struct{}{}
	welcome := n.site.Welcome(s.Session)
	if s.Remote { // a client agent needs the node's standing, even for a client of version 1
		welcome.ID = max(welcome.ID, ipc.Version2)
	}
	s.tell(&welcome)
	return true
}
