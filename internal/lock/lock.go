// Package lock is what the lock algorithms have in common: their messages,
// their interface, and the queue of requests for one name.
package lock

import "github.com/ralock/ralock/internal/list"

// Mode is how a lock is held.
type Mode uint8

const (
	Exclusive Mode = iota
	Shared
)

// Conflicts reports whether holders in the two modes exclude each other.
func (m Mode) Conflicts(other Mode) bool { return m == Exclusive || other == Exclusive }

// Waiter is one request for one name, from its arrival until its release.
type Waiter struct {
	Name  string
	Mode  Mode
	Try   bool // fail rather than wait for another holder
	Owner any  // the caller's; algorithms leave it alone
	// Tag is 0, unless the waiter is a copy of a lock from another node, or takes up a
	// place that it had there. Its Seq may then have been used before, so the caller
	// gives it a tag that it never uses again.
	Tag uint32
	// Unconfirmed marks a copy from Adopt, until the caller clears it.
	Unconfirmed bool

	// The algorithm sets the rest.
	Seq     uint64 // place in line
	Held    bool
	Counter uint32 // the fencing counter of an exclusive grant

	link list.Link[Waiter]
}

// Kind tells lock messages apart. The numbers are part of the wire protocol.
type Kind uint8

const (
	Request  Kind = iota // asks for a name
	Reply                // gives one peer's permission
	Busy                 // turns a try down
	Grant                // the coordinator's permission
	Release              // gives a grant, or a place in line, back to the coordinator
	Report               // begins a node's report of its requests to the coordinator
	Holding              // one held lock in that report, or a copy; with Held, it asks for Noted
	Reported             // ends the report

	// These find a free slot of a semaphore, under either algorithm.
	SlotQuery  // asks which slots of Name are taken; unless Try, also for news of one below Counter
	SlotsTaken // answers with a bit for each slot, in Data
	SlotFreed  // is that news: the slot Counter; with Held, it may only have moved

	// These tell which names a node may be using, in case it is suspended.
	Account // piece Counter of the Behind uses of the lessee Seq, in Data; Held marks the last
	Unused  // Data lists names that the sender no longer uses

	// These let a lock move to another node. In the last two, Data names the lock.
	Noted // the copy with this Tag is known, and nobody will be let in beside it
	Moved // the copies of attempts below Behind are not needed
	Void  // those below Behind were never used, or all are broken; it stands for Counter milliseconds more

	Kinds = iota
)

func (k Kind) String() string {
	return [Kinds]string{
		"request", "reply", "busy", "grant", "release", "report", "holding", "reported",
		"slot-query", "slots-taken", "slot-freed", "account", "unused", "noted", "moved", "void",
	}[k]
}

// IsAccount reports whether this kind is sent whatever the locks do, like a heartbeat.
func (k Kind) IsAccount() bool { return k == Account || k == Unused }

// IsAnswer reports whether the REPLY handler takes this kind; the REQUEST
// handler takes the others.
func (k Kind) IsAnswer() bool {
	return k == Reply || k == Busy || k == Grant || k == SlotsTaken || k == SlotFreed || k == Noted
}

// HasData reports whether messages of this kind carry Data.
func (k Kind) HasData() bool { return k == SlotsTaken || k.IsAccount() || k == Moved || k == Void }

// Message passes between the instances of an algorithm.
type Message struct {
	Kind    Kind
	Mode    Mode
	Try     bool
	Held    bool   // Busy: a holder is in the way, not just a waiter
	Counter uint32 // in an answer, the sender's fencing counter; to a coordinator, a serial number
	Seq     uint64 // the request that this is, or answers
	Tag     uint32 // with Seq, as in the Waiter
	// Behind, in the Request of a reader that can wait, is a try in line behind
	// it. A Busy that repeats it is for that try, and the reader keeps its place.
	Behind uint64
	Name   string
	Data   string // at most MaxData bytes
}

// MaxData bounds the Data of a message.
const MaxData = 64 << 10

// A fencing token is an epoch above a counter, 53 bits in all so that it
// survives JSON.
const (
	CounterBits = 25
	MaxCounter  = 1<<CounterBits - 1
	MaxEpoch    = 1<<(53-CounterBits) - 1
)

// Token returns the fencing token of a grant.
func Token(epoch uint64, counter uint32) uint64 { return epoch<<CounterBits | uint64(counter) }
