package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

// errDropped marks the end of a session that its client did not ask for.
var errDropped = errors.New("the agent dropped its client")

// session is one client, on the socket or in this process.
type session struct {
	holder
	emit  func(ipc.Event) // never blocks
	out   *netio.Outbox   // nil in this process
	close func()

	// The node's mutex guards the rest.
	tickets map[uint64]*ticket // nil once the session has ended
	asked   clock.Time         // the latest reading of the client's clock
	calls   int
}

// holder says who a client is.
type holder struct {
	pid     int
	uid     int
	program string
}

// ticket is a claim and whom it is for.
type ticket struct {
	core.Claim
	session *session
	id      uint64
	askedAt clock.Time
	granted bool
	lost    bool
}

func (n *Node) commandLocked(s *session, c *ipc.Command, now core.Now) {
	if s.tickets == nil {
		return
	}
	switch t := s.tickets[c.ID]; c.Op {
	case ipc.OpAcquire:
		s.asked = max(s.asked, c.Sent)
		if t != nil {
			n.endSessionLocked(s, fmt.Errorf("%w: it used the id %d twice", errDropped, c.ID), now)
			return
		}
		if t, n.spare = n.spare, nil; t == nil {
			t = new(ticket)
		}
		*t = ticket{session: s, id: c.ID, askedAt: now.Lease}
		t.Request, t.Owner = c.Request, t
		s.tickets[c.ID] = t
		n.site.Acquire(&t.Claim, now)
	case ipc.OpRelease:
		if t != nil {
			delete(s.tickets, c.ID)
			if n.releaseLocked(t, c.Outcome, now); t.State == core.Ended && len(n.site.Events) == 0 {
				n.spare = t // nothing refers to it any more
			}
		}
	case ipc.OpExpire:
		if t != nil {
			n.site.Expire(&t.Claim, now)
		}
	case ipc.OpRenew:
		s.asked = max(s.asked, c.Sent)
		s.emit(ipc.Event{Kind: ipc.Renewed, Lease: n.site.Lease(s.asked, now.Lease)})
	case ipc.OpCall:
		n.startCallLocked(s, c.ID, c.Text)
	}
}

func (n *Node) releaseLocked(t *ticket, outcome ipc.Outcome, now core.Now) {
	n.site.Release(&t.Claim, outcome, now)
	if !t.granted {
		return
	}
	held := now.Lease.Sub(t.Since)
	// The peer that a REPLY wakes can take the writer's core. A tight loop that
	// wrote its own release would be late with its next REQUEST, and lose turns.
	const brief = 100 * time.Microsecond
	n.tightLoop = held < brief
	if n.config.Observer != nil {
		n.config.Observer.Released(held)
	}
	if t.Request.Program != "" {
		n.logRunLocked(t, outcome, held)
	}
}

// tellLocked passes news of a claim to its client.
func (n *Node) tellLocked(e *core.Event, now clock.Time) {
	t := e.Claim.Owner.(*ticket)
	s, observer := t.session, n.config.Observer
	if s.tickets == nil {
		return
	}
	event := ipc.Event{Kind: e.Kind, ID: t.id, Text: e.Why}
	switch e.Kind {
	case ipc.Granted:
		// A grant that was lost in the same step must not carry the next run's lease.
		if t.granted, event.Token = true, t.Token; t.State == core.Held {
			event.Lease = n.site.Lease(s.asked, now)
		}
		holders, _ := n.site.Counts()
		n.awake.Count(now, holders)
		if observer != nil {
			observer.Granted(now.Sub(t.askedAt))
		}
	case ipc.Lost:
		if t.lost = true; observer != nil {
			observer.Lost()
		}
	default:
		delete(s.tickets, t.id)
	}
	s.emit(event)
}

// endSessionLocked frees a client's locks and its places in line. A client that
// was dropped may still be working, so its locks outlast its lease.
func (n *Node) endSessionLocked(s *session, cause error, now core.Now) {
	tickets, dropped := s.tickets, errors.Is(cause, errDropped)
	if tickets == nil {
		return
	}
	s.tickets = nil
	delete(n.sessions, s)
	if dropped {
		n.later(func() { n.log.Warn().Int("pid", s.pid).Err(cause).Msg("dropped a client") })
	}
	// Waiters go first, or they would enter as the client's holders left.
	for _, t := range tickets {
		if !t.granted {
			n.site.Release(&t.Claim, ipc.Unused, now)
		}
	}
	for _, t := range tickets {
		if t.granted && dropped {
			n.site.Revoke(&t.Claim, "its client was dropped", now)
		} else if t.granted {
			n.releaseLocked(t, ipc.Failed, now)
		}
	}
	if s.close != nil {
		s.close()
	}
}

// closeSessions disconnects all clients, once the node has stopped.
func (n *Node) closeSessions() {
	n.mu.Lock()
	for s := range n.sessions {
		if s.tickets = nil; s.close != nil {
			s.close()
		}
	}
	n.sessions = nil
	n.mu.Unlock()
	if n.Client != nil {
		_ = n.Client.Close()
	}
	n.clientWork.Wait()
}

// attach connects the node's own client, with function calls in place of a socket.
func (n *Node) attach(deliver func(ipc.Event)) (ipc.Conn, error) {
	program := ipc.ProgramName(filepath.Base(os.Args[0]))
	s := &session{holder: holder{os.Getpid(), os.Geteuid(), program}, emit: deliver, tickets: map[uint64]*ticket{}}
	return embedded{n, s}, nil
}

type embedded struct {
	n *Node
	s *session
}

func (e embedded) Send(c ipc.Command) {
	e.n.step(func(now core.Now) { e.n.commandLocked(e.s, &c, now) })
}

func (e embedded) Close() {
	e.n.step(func(now core.Now) { e.n.endSessionLocked(e.s, os.ErrClosed, now) })
}
