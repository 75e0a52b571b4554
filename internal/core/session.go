package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// Session is one client's connection, on the socket or within the process.
type Session struct {
	Owner any // the caller's

	version  uint64
	direct   bool
	claims   map[uint64]*Claim // by the client's id; nil once closed
	load     load
	asked    clock.Time // the latest reading of the client's clock
	promised clock.Time // on this node's clock; no lease of this client runs past it
}

// NewSession returns a session that speaks a version of the socket protocol. A direct
// one has no tunnel in between, and so is on this machine.
func NewSession(owner any, version uint64, direct bool) *Session {
	return &Session{Owner: owner, version: version, direct: direct, claims: map[uint64]*Claim{}}
}

// Closed reports whether the session is over.
func (s *Session) Closed() bool { return s.claims == nil }

// Claim returns the open claim with a client's id, or nil.
func (s *Session) Claim(id uint64) *Claim { return s.claims[id] }

// Handle carries out a client's command, other than a hello or a call. The request
// of an acquire has been checked, and now was read after the command arrived.
func (s *Site) Handle(session *Session, m *ipc.Command, now Now) {
	if session.Closed() {
		return
	}
	s.begin(now)
	session.asked = max(session.asked, m.Sent)
	switch c := session.claims[m.ID]; {
	case m.Op == ipc.OpRenew:
		s.tell(session, ipc.Event{Kind: ipc.Renewed, Lease: s.lease(session)})
	case m.Op == ipc.OpAcquire && c == nil:
		s.acquire(session, m.ID, &m.Request)
	case m.Op == ipc.OpAcquire:
		s.tell(session, ipc.Event{Kind: ipc.Refused, Text: fmt.Sprintf("the id %d is in use", m.ID)})
		s.close(session, false)
	case c == nil: // it crossed a refusal
	case m.Op == ipc.OpRelease:
		if m.Lapsed {
			s.noteLoss(c)
		}
		delete(session.claims, m.ID)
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

func (s *Site) close(session *Session, gone bool) {
	claims := slices.SortedFunc(maps.Values(session.claims), func(a, b *Claim) int { return cmp.Compare(b.ID, a.ID) })
	session.claims = nil
	// Waiters go first, and the newest first, or they would enter as others left.
	for _, c := range claims {
		if c.waits() {
			s.release(c, ipc.Unused)
			s.collect()
		}
	}
	for _, c := range claims {
		switch {
		case !c.Holds():
		case gone:
			s.release(c, ipc.Failed)
		default:
			s.orphan(c)
		}
		s.collect()
	}
}

// lease returns how long a client's locks are good for, on its own clock. It counts
// from the client's question, so an answer that is read late promises no more.
func (s *Site) lease(session *Session) ipc.Lease {
	t, end := s.timing(), s.Members.LeaseEnd()
	session.promised = max(session.promised, end)
	left, margin := end.Sub(s.now.Lease), t.Margin()
	if !session.direct { // its clock may be another machine's, and 1.1 times as slow
		margin = max(margin, left/11)
	}
	gone := max(0, session.asked.Add(left-margin))
	return ipc.Lease{Renew: session.asked.Add(t.Beat()), Stop: max(0, gone.Add(-t.Grace())), Gone: gone}
}

func (s *Site) tell(session *Session, e ipc.Event) {
	if !session.Closed() {
		s.out.Events = append(s.out.Events, Event{session, e})
	}
}
