package classic

import (
	"fmt"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/central"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/ra"
)

// Node is one node's part of an algorithm.
type Node interface {
	// Request asks for the lock, and returns the request's sequence number, or
	// 0 if the algorithm has none. Host.Enter may be called before it returns.
	Request(mode lock.Mode) (seq uint64)
	Release()
	Receive(from lock.Peer, m Message)
}

// Host is the world as a Node sees it.
type Host interface {
	Self() lock.Peer
	Size() int
	Now() time.Duration
	// MaxDelay is how long the network promises that a message takes at most.
	MaxDelay() time.Duration
	Send(to lock.Peer, m Message)
	// Broadcast reaches all other nodes for the price of one message.
	Broadcast(m Message)
	After(d time.Duration, do func())
	// Enter says that the node's request was granted.
	Enter()
}

// Kind names a sort of message.
type Kind string

const (
	Request  Kind = "request"
	Reply    Kind = "reply"
	Release  Kind = "release"
	Grant    Kind = "grant"
	Deferred Kind = "deferred"
	Token    Kind = "token"
)

// Message passes between nodes.
type Message struct {
	Kind Kind
	Mode lock.Mode
	Seq  uint64

	original lock.Message // from an algorithm that agents run
}

// Algorithm describes and makes the nodes of one algorithm.
type Algorithm struct {
	Name    string
	Title   string
	Cost    string // messages an entry, in theory
	Readers bool   // whether it has a shared mode
	New     func(Host) Node
}

// The algorithms that can be simulated.
var (
	Lamport        = Algorithm{"lamport", "Lamport", "3(N-1)", false, newLamport}
	Textbook       = Algorithm{"textbook", "Ricart-Agrawala, permissions not kept", "2(N-1)", true, variant{}.new}
	Broadcast      = Algorithm{"broadcast", "Ricart-Agrawala with broadcast", "N", true, variant{broadcast: true}.new}
	RA             = Algorithm{"ra", "Ricart-Agrawala, permissions kept", "0 to 2(N-1)", true, adapt(ra.New)}
	Timed          = Algorithm{"timed", "Timed implicit REPLY", "N-1 at low load", true, variant{timed: true}.new}
	TimedBroadcast = Algorithm{"timed-broadcast", "Timed implicit REPLY with broadcast", "1 at low load", true, variant{timed: true, broadcast: true}.new}
	Central        = Algorithm{"central", "Centralized", "3; 0 on the coordinator", true, adapt(central.New)}
	Ring           = Algorithm{"ring", "Token ring", "1 at full load; N alone", false, newRing}

	Modulo         = Algorithm{"modulo", "Ricart-Agrawala, numbers modulo 2N", "2(N-1)", false, variant{modulo: true}.new}
	WriterPriority = Algorithm{"writer-priority", "Ricart-Agrawala, strict writer priority", "2(N-1) or more", true, variant{writersFirst: true}.new}
)

// Compared returns the algorithms that differ in cost.
func Compared() []Algorithm {
	return []Algorithm{Lamport, Textbook, Broadcast, RA, Timed, TimedBroadcast, Central, Ring}
}

// All returns those and the options of the textbook form.
func All() []Algorithm { return append(Compared(), Modulo, WriterPriority) }

// Names lists all algorithms for a user to choose from.
func Names() string {
	var names []string
	for _, a := range All() {
		names = append(names, a.Name)
	}
	return strings.Join(names, ", ")
}

// Find returns the algorithm with a name.
func Find(name string) (Algorithm, error) {
	for _, a := range All() {
		if a.Name == name {
			return a, nil
		}
	}
	return Algorithm{}, fmt.Errorf("there is no algorithm %q; choose from %s", name, Names())
}

// others returns every node but h's own.
func others(h Host) lock.Set {
	peers := lock.FirstPeers(h.Size())
	peers.Remove(h.Self())
	return peers
}

func sendAll(h Host, m Message) {
	for p := range others(h).All() {
		h.Send(p, m)
	}
}
