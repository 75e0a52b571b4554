package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/list"
)

// Client is who is at the other end of a session.
type Client struct {
	Version uint64 // of the socket protocol
	Direct  bool   // there is no tunnel in between, so it is on this machine
	Remote  bool   // it came to the node's port, and could go to another member's

	// Identity owns the client's durable holds: a user's name, "key:NAME" for a client
	// key, or "key:NAME/USER" for a user behind a client agent.
	Identity string
	Admin    bool

	// For listings.
	Host, User, Program string
	PID                 int
	// OwnPIDs says that the client numbers processes differently, as in a
	// container, so that a pid in its requests means nothing on its host.
	OwnPIDs bool
}

// May reports whether the client may end what an identity holds.
func (c *Client) May(identity string) bool { return c.Admin || ledger.ActsFor(c.Identity, identity) }

// PIDOf returns the process to list for one of the client's requests.
func (c *Client) PIDOf(r *ipc.Request) int {
	if r.PID == 0 || c.OwnPIDs {
		return c.PID
	}
	return r.PID
}

// Session is one client's connection, on the socket, over TLS or within the process.
type Session struct {
	Owner any // the caller's
	Client

	closed   bool
	claims   map[uint64]*Claim // by the client's id, while the client may rely on them
	load     load
	asked    clock.Time // the latest reading of the client's clock
	promised clock.Time // on this node's clock; no lease of this client runs past it

	// The client's secret id, or 0 if it cannot resume; and which of its connections this is.
	clientID, attempt uint64
	told              ipc.Node
	heardAt           clock.Time
	remoteLink        list.Link[Session]
}

// NewSession returns the session of a client that has just connected.
func NewSession(owner any, client Client) *Session {
	return &Session{Owner: owner, Client: client, claims: map[uint64]*Claim{}}
}

// Closed reports whether the session is over.
func (s *Session) Closed() bool { return s.closed }

// Claim returns the open claim with a client's id, or nil.
func (s *Session) Claim(id uint64) *Claim { return s.claims[id] }

// Handle carries out a client's command, other than a hello or a call. The command
// has been checked, and now was read after it arrived.
func (s *Site) Handle(session *Session, m *ipc.Command, now Now) {
	if m.HasRequest() && s.Members.Rouse(now.Lease) {
		s.Tick(now)
	}
	s.begin(now)
	if session.closed {
		return
	}
	session.asked = max(session.asked, m.Sent)
	s.hear(session)
	switch c := session.claims[m.ID]; {
	case m.Op == ipc.OpRenew:
		s.tell(session, ipc.Event{Kind: ipc.Renewed, Lease: s.lease(session)})
	case m.Op == ipc.OpSync:
		s.tell(session, ipc.Event{Kind: ipc.Result, ID: m.ID})
	case m.Op == ipc.OpAttach:
		s.attach(session, m.ID, m.Attempt)
	case m.Op == ipc.OpMoved:
		s.announceMove(session, m.ID, m.Unstarted)
	case m.Op == ipc.OpDetach:
		s.close(session, false)
	case m.Op == ipc.OpGone:
		s.close(session, true)
	case m.HasRequest() && c != nil:
		s.drop(session, fmt.Sprintf("the id %d is in use", m.ID))
	case m.Op == ipc.OpAcquire:
		s.acquire(session, m)
	case m.Op == ipc.OpResume:
		s.adopt(session, m)
	case m.Op == ipc.OpExtend || m.Op == ipc.OpEnd:
		s.askLedger(session, m)
	case c == nil: // it crossed a refusal
	case m.Op == ipc.OpRelease:
		if m.Lapsed {
			s.noteLoss(c)
		}
		c.ExitStatus, c.HasExitStatus = m.ExitStatus, m.HasExitStatus
		s.release(c, m.Outcome)
	case m.Op == ipc.OpExpire:
		s.expire(c)
	}
	s.finish()
}

// Close ends a session whose connection has ended. Its locks are freed at once
// only if its client is known to be gone. Otherwise it may be working still, on
// the far side of a broken tunnel, and they outlast its lease.
func (s *Site) Close(session *Session, gone bool, now Now) {
	s.begin(now)
	s.close(session, gone)
	s.finish()
}

// drop ends a session from this side.
func (s *Site) drop(session *Session, why string) {
	s.tell(session, ipc.Event{Kind: ipc.Refused, Text: why})
	s.close(session, false)
}

func (s *Site) close(session *Session, gone bool) {
	if session.closed {
		return
	}
	session.closed = true
	s.remote.Remove(&session.remoteLink)
	claims := slices.SortedFunc(maps.Values(session.claims), func(a, b *Claim) int { return cmp.Compare(b.ID, a.ID) })
	// Waiters go first, and the newest first, or they would enter as others left.
	for _, c := range claims {
		if !c.IsHolder() {
			s.end(c)
			s.collect()
		}
	}
	for _, c := range claims {
		switch {
		case !c.Holds():
		case gone && !c.Resumed: // a program under a resumed lock does not share the new connection
			s.abandon(c)
		default:
			s.orphan(c)
		}
		s.collect()
	}
	s.forgetIfEmpty(session)
}

// unbind says that a claim's client has no more to do with it.
func (s *Site) unbind(c *Claim) {
	if session := c.Session; session.claims[c.clientID] == c {
		delete(session.claims, c.clientID)
		s.forgetIfEmpty(session)
	}
}

// lease returns how long a client's locks are good for, on its own clock. It counts
// from the client's question, so an answer that is read late promises no more.
func (s *Site) lease(session *Session) ipc.Lease {
	t, end := s.timing(), s.Members.LeaseEnd()
	session.promised = max(session.promised, end)
	left, margin := end.Sub(s.now.Lease), t.Margin()
	if !session.Direct { // its clock may be another machine's, and 1.1 times as slow
		margin = max(margin, left/11)
	}
	gone := max(0, session.asked.Add(left-margin))
	return ipc.Lease{Renew: session.asked.Add(t.Beat()), Stop: max(0, gone.Add(-t.Grace())), Gone: gone}
}

func (s *Site) tell(session *Session, e ipc.Event) {
	if !session.closed {
		s.out.Events = append(s.out.Events, Event{session, e})
	}
}
