package core

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Output is what a site's caller must do. Nothing in it has to wait for anything
// else: a vote appears among MemberMessages only once it has been saved.
type Output struct {
	// MemberMessages may overtake LockMessages, and may be lost.
	MemberMessages []membership.Envelope
	// LockMessages must reach each peer in order, and be lost only with a connection.
	LockMessages []Message
	// LedgerMessages must too, among themselves.
	LedgerMessages []ledger.Envelope
	// Events must reach each session's client in order.
	Events []Event
	// Changes are for the log, the metrics and those who watch.
	Changes []Change
	// Recorded lists the names whose records may have changed, and Replaced says that any may have.
	Recorded []string
	Replaced bool
	// Reroute lists the peers whose link seems dead, so that another way should be tried.
	Reroute []membership.ID
	// Save says to store Members.Unsaved, unless a save is under way.
	Save bool
	// SaveLedger says the same of Ledger.Unsaved.
	SaveLedger bool
	// Wake is when Tick is next due.
	Wake clock.Time
}

// Message is a lock message with the epoch that it counts in.
type Message struct {
	Peer  membership.ID // the addressee, or the sender
	Epoch uint64
	lock.Message
}

// Event is news for a client. After a refusal with the id 0, the session is closed.
type Event struct {
	Session *Session
	ipc.Event
}

// Change is something that happened to a holder.
type Change struct {
	Kind  ChangeKind
	Claim *Claim
}

// ChangeKind tells changes apart. Each happens to a claim at most once.
type ChangeKind uint8

const (
	Entered  ChangeKind = iota // it was granted
	Lost                       // it was taken from its client
	Orphan                     // its client's connection ended
	Moved                      // its client has gone on under another copy
	Finished                   // its client's part is over
	Freed                      // it keeps nobody out any more
)

// Take returns the output since the last call. It is good until the next event.
func (s *Site) Take() Output {
	out := s.out
	out.MemberMessages = s.Members.Sends
	out.Save = s.Members.Dirty()
	out.Wake = min(s.Members.Wake(), s.deadlines.first(), s.probeAt, s.accounts.dueAt, s.Ledger.Wake())
	out.LedgerMessages, out.SaveLedger = s.Ledger.Sends, s.Ledger.Dirty()
	out.Reroute, s.Members.Reroute = s.Members.Reroute, nil

	s.Members.Sends = reuse(out.MemberMessages)
	s.out.LockMessages = reuse(out.LockMessages)
	s.Ledger.Sends = reuse(out.LedgerMessages)
	s.out.Recorded, s.out.Replaced = reuse(out.Recorded), false
	s.out.Events = reuse(out.Events)
	s.out.Changes = reuse(out.Changes)
	if s.ended != nil {
		s.spare, s.ended = s.ended, nil
	}
	return out
}

// reuse returns a slice's memory, unless a burst has made it large.
func reuse[T any](s []T) []T {
	const mostKept = 1024
	if cap(s) > mostKept {
		return nil
	}
	return s[:0]
}

func (s *Site) note(kind ChangeKind, c *Claim) {
	s.out.Changes = append(s.out.Changes, Change{kind, c})
}
