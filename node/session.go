package node

import (
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/attach"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

// session is one client, on the socket or in this process.
type session struct {
	*core.Session
	pid, uid int // as this host numbers them
	// ownPIDs says that the client numbers processes differently, as in a
	// container, so that a pid which it gives means nothing here.
	ownPIDs bool
	admin   bool
	program string
	version uint64

	// A client has a connection and an outbox, or else takes function calls.
	conn    *net.UnixConn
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
	_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
	_ = s.conn.SetReadDeadline(time.Now())
	s.out.Close()
	s.endCalls()
}

// embed returns the node's own client.
func (n *Node) embed() *client.Client {
	s := &session{pid: os.Getpid(), uid: os.Geteuid(), program: ipc.ProgramName(filepath.Base(os.Args[0])), version: ipc.Version}
	s.Session, s.callState, s.admin = core.NewSession(s, core.Client{Version: s.version, Direct: true, Admin: true}), newCallState(n.ctx), true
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
