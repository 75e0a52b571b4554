// Package ipc is the protocol between a node and its local clients, over the
// Unix socket or within a process. docs/protocol.md specifies it.
package ipc

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/frame"
)

// Version is the version of the socket protocol.
const Version = 1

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
	Text    string
}

func (m *Command) Fields(c *frame.Codec) {
	frame.Enum(c, &m.Op, ops)
	frame.Uint(c, &m.ID)
	switch m.Op {
	case OpAcquire:
		frame.Uint(c, &m.Sent)
		m.Request.fields(c)
	case OpRelease:
		frame.Enum(c, &m.Outcome, outcomes)
	case OpRenew:
		frame.Uint(c, &m.Sent)
	case OpHello, OpCall:
		c.String(&m.Text, MaxText)
	}
}

// EventKind is what a node tells a client.
type EventKind uint8

const (
	Welcome     EventKind = iota // ID is the version
	Granted                      // Token and Lease
	Busy                         // Text says why, as for the next three
	Unavailable                  //
	Refused                      // the request was wrong; with ID 0, the connection
	Lost                         // stop the work, then release
	Renewed                      // Lease
	Part                         // Text is a piece of a call's answer
	Result                       // Text is the last piece
	eventKinds
)

// Event is a frame from a node.
type Event struct {
	Kind  EventKind
	ID    uint64
	Token uint64
	Lease Lease
	Text  string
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
		fallthrough
	case Renewed:
		frame.Uint(c, &m.Lease.Renew)
		frame.Uint(c, &m.Lease.Stop)
		frame.Uint(c, &m.Lease.Gone)
	default:
		c.String(&m.Text, MaxText)
	}
}

// Conn is a client's connection to a node. Send never blocks on the node, and
// does not deliver events unless the node is in the same process.
type Conn interface {
	Send(Command)
	Close()
}

// Dialer connects to a node. One in the same process then passes its events to
// deliver, one at a time; the client reads a socket itself.
type Dialer func(deliver func(Event)) (Conn, error)
