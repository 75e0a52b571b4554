package node

import (
	"os"
	"path/filepath"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/attach"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/remote"
)

// session is one client, on the socket, on another host or in this process.
type session struct {
	*core.Session

	// For a client on another host.
	key      *remote.Rights
	viaAgent bool

	// A client has a connection and an outbox, or else takes function calls.
	socket  *netio.Socket
	out     *netio.Outbox
	deliver func(*ipc.Event)

	callState
}

func sessionOf(c *core.Claim) *session { return c.Session.Owner.(*session) }

// tell passes an event to the client, and never waits for it.
func (s *session) tell(e *ipc.Event) {
	if s.out == nil {
		s.deliver(e)
		return
	}
	s.out.Queue(e)
	s.out.Post()
	if e.Kind == ipc.Refused && e.ID == 0 {
		s.hangUp()
	}
}

// hangUp ends the reading of a client's socket, and gives its last events a second to leave.
func (s *session) hangUp() {
	_ = s.socket.SetWriteDeadline(time.Now().Add(time.Second))
	_ = s.socket.SetReadDeadline(time.Now())
	s.out.Close()
	s.endCalls()
}

// embed returns the node's own client.
func (n *Node) embed() *client.Client {
	user := local.UserName(os.Geteuid())
	s := &session{callState: newCallState(n.ctx)}
	s.Session = core.NewSession(s, core.Client{
		Version: ipc.Version, Direct: true, Identity: user, Admin: true,
		Host: n.name, User: user, Program: ipc.ProgramName(filepath.Base(os.Args[0])), PID: os.Getpid(),
	})
	c, deliver := attach.Client(embedded{n, s})
	s.deliver = deliver
	return c.(*client.Client)
}

// embedded is a connection made of function calls.
type embedded struct {
	n *Node
	s *session
}

func (e embedded) Send(commands []ipc.Command, _ bool) {
	e.n.apply(func(now core.Now) {
		for i := range commands {
			e.n.commandLocked(e.s, &commands[i], now)
		}
	})
}

func (e embedded) Close() {
	e.s.endCalls()
	e.n.apply(func(now core.Now) { e.n.site.Close(e.s.Session, true, now) })
}
