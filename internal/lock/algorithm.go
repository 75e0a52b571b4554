package lock

import (
	"iter"
	"time"
)

// Algorithm is one node's part of a mutual exclusion algorithm, for one view.
// It is a pure state machine: each method only appends to the Output that the
// instance was made with, and the same calls give the same output.
type Algorithm interface {
	// Acquire queues w under a sequence number of at least floor. If w has a Tag
	// the number is floor itself, ahead of any later waiters. It must then be no try.
	Acquire(w *Waiter, floor uint64)
	// Adopt makes w, which has a Tag, a holder at once, even beside holders that conflict.
	// It appears in Output.Adopted when no more can enter beside it. While it is
	// Unconfirmed, it does so again in each view.
	Adopt(w *Waiter)
	// Release ends w, whether it holds or waits. A denied waiter is already gone.
	Release(w *Waiter)
	// Receive handles a message. One peer's messages come in the order sent.
	// They may be repeated, and are lost only with a connection.
	Receive(from Peer, m Message)
	// Reconnected says that the connection to p was remade. Both ends are told.
	Reconnected(p Peer)
	// Allow opens or shuts the door to local waiters. It starts shut, and is
	// open while the node has a lease. Peers are served either way.
	Allow(open bool)
	// Awaits returns the peers whose answer stands between name's first local
	// waiter and its grant.
	Awaits(name string) Set
	// Counter returns the highest fencing counter seen. Exclusive grants wait
	// once it reaches the group's limit.
	Counter() uint32
}

// Permissive is an algorithm in which a node enters only with a Reply from every
// peer, and may keep that permission. So each peer knows what it may be using.
type Permissive interface {
	Algorithm
	// Uses yields each name that the node holds, waits for or keeps a permission
	// for, with the strongest such mode.
	Uses() iter.Seq2[string, Mode]
	// InUse reports whether Uses has a name.
	InUse(name string) bool
	// Age drops the permissions that have gone unused for about a second. Call it
	// a few times a second, with the time since any fixed moment.
	Age(now time.Duration)
}

// Coordinated is an algorithm in which only the coordinator sees who enters.
type Coordinated interface {
	Algorithm
	// Held yields what a peer may hold. It returns nil unless this node is the
	// coordinator and has had that peer's report.
	Held(p Peer) iter.Seq2[string, Mode]
}

// Reusable is an algorithm that can start over in the memory that it has. With many
// locks held, allocating it again would be most of the time that a new view takes.
type Reusable interface {
	Algorithm
	// Restart makes the instance what [New] would return, with the same Output.
	Restart(g Group, carried []*Waiter)
}

// New makes an algorithm's instance for a view. The node's holders and waiters
// are carried over from the last view, in order of Seq, and keep their numbers.
type New func(g Group, carried []*Waiter, out *Output) Algorithm

// Group is who takes part in a view.
type Group struct {
	Self        Peer
	Peers       Set    // everyone, Self included
	Coordinator Peer   // for an algorithm that has one
	MaxCounter  uint32 // the last fencing counter that may be granted
}

// Output is the work that an algorithm leaves for its caller, who empties it.
type Output struct {
	Sends   []Envelope
	Granted []*Waiter
	Denied  []Denial
	Adopted []*Waiter
	// Unused lists names that a Permissive algorithm may have stopped using.
	Unused []string
}

// Envelope is a message and its addressee, who is never the sender.
type Envelope struct {
	To Peer
	Message
}

// Denial is a try that failed.
type Denial struct {
	Waiter *Waiter
	Held   bool // a holder was in the way, not just a waiter
}

// Send queues a message.
func (o *Output) Send(to Peer, m Message) { o.Sends = append(o.Sends, Envelope{to, m}) }
