package ra

import "github.com/ralock/ralock/internal/lock"

// These are shared with the other lock algorithms, and named here for other modules.
type (
	// Algorithm is one node's part. Its main methods are:
	//
	//	Acquire(w *Waiter, floor uint64)  // queue w; floor is 0, or the wall clock in microseconds
	//	Release(w *Waiter)                // end w, whether it holds or waits
	//	Receive(from Peer, m Message)     // each peer's messages in the order sent
	//	Reconnected(p Peer)               // messages to or from p may have been lost; tell both ends
	//	Allow(open bool)                  // let local waiters enter; it starts shut
	Algorithm = lock.Algorithm
	// Group is who takes part: Self, all the Peers, and MaxCounter, the last fencing
	// counter that may be granted.
	Group = lock.Group
	// Peer numbers a node, from 0 to 255.
	Peer = lock.Peer
	// Set is a set of peers, with Add, Remove, Has, Len and All. Its zero value is empty.
	Set = lock.Set
	// Waiter is a request for Name in a Mode, as a Try or not. Once it is Held, an
	// exclusive one has a Counter above that of every earlier holder in the Group.
	Waiter = lock.Waiter
	// Mode is [Exclusive] or [Shared].
	Mode = lock.Mode
	// Output is the work for the caller, who empties it: Sends to deliver, and the
	// waiters that were Granted or Denied. Adopted follows Adopt, and Unused may just be discarded.
	Output = lock.Output
	// Envelope is a Message and the peer To whom it goes.
	Envelope = lock.Envelope
	// Message passes between nodes. All its fields are plain data.
	Message = lock.Message
	// Denial is a Waiter whose try failed. It needs no Release. Held says that a
	// holder was in the way, not just a waiter.
	Denial = lock.Denial
)

// The modes of a lock.
const (
	Exclusive = lock.Exclusive
	Shared    = lock.Shared
)

// FirstPeers returns the set of peers 0 to n-1.
func FirstPeers(n int) Set { return lock.FirstPeers(n) }
