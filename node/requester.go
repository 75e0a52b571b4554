package node

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
)

// commandsQueued bounds the requester's inbox. A client's reader that finds it full
// waits, which slows its own connection and no other for long.
const commandsQueued = 256

// command is a socket client's frame, or the end of its connection.
type command struct {
	ipc.Command
	from *session
	end  ending
}

// ending is how a connection ended.
type ending uint8

const (
	notEnded   ending = iota
	clientGone        // every process that had the connection has closed it or died
	outOfReach        // the client may be working still
)

// requester asks for locks and releases them on behalf of socket clients, and
// lets time pass.
func (n *Node) requester() {
	var c command // one for all, since it lives on the heap
	for {
		select {
		case c = <-n.commands:
			n.serve(&c)
			for range len(n.commands) { // cheaper than a select for each
				c = <-n.commands
				n.serve(&c)
			}
		case <-n.timer.C:
			n.apply(func(now core.Now) {
				n.timerAt = clock.Never
				n.site.Tick(now)
				n.logHealthLocked(now.Lease)
			})
		case <-n.ctx.Done():
			return
		}
	}
}

// serve applies each command by itself, since a lease must count from a
// clock reading that follows the client's question.
func (n *Node) serve(c *command) {
	n.apply(func(now core.Now) {
		if c.end == notEnded {
			n.commandLocked(c.from, &c.Command, now)
			return
		}
		n.site.Close(c.from.Session, c.end == clientGone, now)
		delete(n.sessions, c.from)
		c.from.hangUp()
	})
}

func (n *Node) commandLocked(s *session, c *ipc.Command, now core.Now) {
	if err := permitCommand(s.key, c); err != nil {
		s.deny(c.ID, err)
	} else if c.Op != ipc.OpCall {
		n.site.Handle(s.Session, c, now)
	} else if !s.Closed() {
		n.startCallLocked(s, c.ID, c.Text)
	}
}

// post queues a command for the requester, and reports false if the node has stopped.
func (n *Node) post(c *command) bool {
	select {
	case n.commands <- *c: // much cheaper than the select below
		return true
	default:
	}
	select {
	case n.commands <- *c:
		return true
	case <-n.ctx.Done():
		return false
	}
}
