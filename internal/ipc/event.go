package ipc

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/frame"
)

// EventKind is what a node tells a client.
type EventKind uint8

const (
	Welcome     EventKind = iota // ID is the version; from version 2, Node
	Granted                      // Token, Lease and Slot
	Busy                         // another has the lock; Text says why, as for the next three
	Unavailable                  // nobody can say whether the lock is free
	Refused                      // the request was wrong; with ID 0, the connection
	Lost                         // stop the work, then release; or the hold to extend is not held
	Renewed                      // Lease
	Part                         // Text is a piece of a call's answer
	Result                       // Text is the last piece

	// From version 2.
	Denied    // the client may not do that; Text says why, as for the next two
	Skipped   // the job has been done in this period
	Exhausted // the job has not been done in this period, and may not start
	Standing  // Node has changed
	Recorded  // the owner has the hold: Token, Slot, Revision and Left
	Ended     // the owner has no such hold, or a lock's outcome is recorded
	eventKinds
)

// Event is a frame from a node.
type Event struct {
	Kind  EventKind
	ID    uint64
	Token uint64
	Lease Lease
	Text  string

	// From version 2.
	Slot     int // which place of a semaphore was granted
	HasSlot  bool
	Node     Node
	Revision Revision
	Left     time.Duration // until a durable hold expires, or 0 if it does not
}

// Node is how the node at the other end of a connection stands.
type Node struct {
	Version uint64 // of the connection; it is sent as a Welcome's ID
	Cluster uint64 // 0 until the node has joined one
	Remote  bool   // connecting again may reach another member
	Unfit   bool   // it is suspended, stopping or cut off, so another member is better
}

func (n *Node) fields(c *frame.Codec) {
	frame.Uint(c, &n.Cluster)
	c.Bool(&n.Remote)
	c.Bool(&n.Unfit)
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

func (l *Lease) fields(c *frame.Codec) {
	frame.Uint(c, &l.Renew)
	frame.Uint(c, &l.Stop)
	frame.Uint(c, &l.Gone)
}

func (m *Event) Fields(c *frame.Codec) {
	if c.Reading() {
		*m = Event{}
	}
	frame.Enum(c, &m.Kind, eventKinds)
	frame.Uint(c, &m.ID)
	switch m.Kind {
	case Welcome:
		c.String(&m.Text, MaxText)
		if c.Reading() {
			m.Node.Version = m.ID
		}
		if m.ID >= Version2 {
			m.Node.fields(c)
		}
	case Standing:
		m.Node.fields(c)
	case Granted:
		frame.Uint(c, &m.Token)
		m.Lease.fields(c)
		m.slotFields(c)
	case Recorded:
		frame.Uint(c, &m.Token)
		m.Revision.fields(c)
		frame.Uint(c, &m.Left)
		m.slotFields(c)
	case Renewed:
		m.Lease.fields(c)
	default:
		c.String(&m.Text, MaxText)
	}
}

func (m *Event) slotFields(c *frame.Codec) {
	m.HasSlot = c.More(m.HasSlot)
	if m.HasSlot {
		frame.Uint(c, &m.Slot)
	}
}
