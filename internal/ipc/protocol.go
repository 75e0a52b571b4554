// Package ipc is the protocol between a node and its local clients, over the
// Unix socket or within a process. docs/protocol.md specifies it.
package ipc

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/frame"
)

// The versions of the socket protocol. Version 2 only adds: optional fields at
// the end of some frames, the event Denied, and calls.
const (
	Version1 = 1
	Version2 = 2
	Version  = Version2 // the newest
)

// MaxText bounds the text of a frame. A longer answer comes in parts.
const MaxText = 128 << 10

// Op is what a client asks for.
type Op uint8

const (
	OpHello   Op = iota // ID is the version, Text the program's name
	OpAcquire           // wait for a lock
	OpRelease           // give up a lock, or the wait for it
	OpExpire            // the wait has run out: grant the lock if it is free, else say why not
	OpRenew             // ask how long the held locks are good for
	OpCall              // Text is a Call in JSON
	ops
)

// Outcome is how the work under a lock ended.
type Outcome uint8

const (
	Done   Outcome = iota
	Failed         // starts Request.HoldOnFailure
	Unused         // the work never began, so no hold applies
	outcomes
)

func (o Outcome) String() string { return [outcomes]string{"done", "failed", "unused"}[o] }

// Command is a frame from a client.
type Command struct {
	Op      Op
	ID      uint64     // the client's own, unique among its open requests
	Sent    clock.Time // the client's clock; Acquire and Renew
	Request Request    // Acquire
	Outcome Outcome    // Release
	Lapsed  bool       // Release, from version 2: the client's lease ran out first
	PID     int        // Hello, from version 2: the client's pid, as it sees it
	Text    string
}

func (m *Command) Fields(c *frame.Codec) {
	if c.Reading() { // optional fields must not keep the last frame's values
		*m = Command{Request: Request{Name: m.Request.Name}}
	}
	frame.Enum(c, &m.Op, ops)
	frame.Uint(c, &m.ID)
	switch m.Op {
	case OpAcquire:
		frame.Uint(c, &m.Sent)
		m.Request.fields(c)
	case OpRelease:
		frame.Enum(c, &m.Outcome, outcomes)
		if c.More(m.Lapsed) {
			c.Bool(&m.Lapsed)
		}
	case OpRenew:
		frame.Uint(c, &m.Sent)
	case OpHello:
		c.String(&m.Text, MaxText)
		if c.More(m.PID != 0) {
			frame.Uint(c, &m.PID)
		}
	case OpCall:
		c.String(&m.Text, MaxText)
	}
}

// EventKind is what a node tells a client.
type EventKind uint8

const (
	Welcome     EventKind = iota // ID is the version
	Granted                      // Token, Lease and Slot
	Busy                         // another has the lock; Text says why, as for the next three
	Unavailable                  // nobody can say whether the lock is free
	Refused                      // the request was wrong; with ID 0, the connection
	Lost                         // stop the work, then release
	Renewed                      // Lease
	Part                         // Text is a piece of a call's answer
	Result                       // Text is the last piece
	Denied                       // from version 2: the client may not do that; Text says why
	eventKinds
)

// Event is a frame from a node.
type Event struct {
	Kind  EventKind
	ID    uint64
	Token uint64
	Lease Lease
	Text  string
	// From version 2, the grant of a semaphore says which place it is.
	Slot    int
	HasSlot bool
}

// Lease says, on the client's clock, how long all of its locks that have not
// been reported lost are good for.
type Lease struct {
	Renew clock.Time // ask again
	Stop  clock.Time // without a newer lease by now, stop working
	Gone  clock.Time // the work must be over
}

// Grace returns the time that a holder has to clean up.
func (l Lease) Grace() time.Duration { return l.Gone.Sub(l.Stop) }

func (m *Event) Fields(c *frame.Codec) {
	frame.Enum(c, &m.Kind, eventKinds)
	frame.Uint(c, &m.ID)
	switch m.Kind {
	case Granted:
		frame.Uint(c, &m.Token)
		m.Lease.fields(c)
		m.HasSlot = c.More(m.HasSlot)
		if m.HasSlot {
			frame.Uint(c, &m.Slot)
		}
	case Renewed:
		m.Lease.fields(c)
	default:
		c.String(&m.Text, MaxText)
	}
}

func (l *Lease) fields(c *frame.Codec) {
	frame.Uint(c, &l.Renew)
	frame.Uint(c, &l.Stop)
	frame.Uint(c, &l.Gone)
}
