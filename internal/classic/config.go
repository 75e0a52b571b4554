package classic

import (
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

const (
	// Latency is the mean time that a message takes. Each takes up to jitter more or less.
	Latency = time.Millisecond
	jitter  = Latency / 5
	// LateBy is how much longer Config.Late's message takes.
	LateBy = 10 * Latency
	// quiet is the pause between entries at low load: time for all messages to land.
	quiet = 10 * Latency

	maxEntries = 100_000
	maxPause   = time.Second
)

// Load is who asks for the lock, and when.
type Load string

const (
	Lone Load = "lone" // the last node, again and again
	Low  Load = "low"  // a random node, once the network has gone quiet
	Full Load = "full" // every node, again and again
)

// Loads lists the loads, lightest first.
func Loads() []Load { return []Load{Lone, Low, Full} }

// Config describes a run.
type Config struct {
	Algorithm Algorithm
	Nodes     int
	Readers   int // this many nodes, the last ones, ask for shared locks
	Load      Load
	Entries   int           // requests in all
	Hold      time.Duration // from entry to release
	Think     time.Duration // the mean of a random pause before each request
	Seed      uint64
	Late      int // which message, counting from 1, breaks the network's promise; 0 for none
	Trace     int // how many messages to keep in Result.Flights at most
}

// Validate says what is wrong with c, if anything.
func (c Config) Validate() error {
	switch {
	case c.Nodes < 2 || c.Nodes > lock.MaxPeers:
		return fmt.Errorf("nodes must be from 2 to %d, not %d", lock.MaxPeers, c.Nodes)
	case c.Readers < 0 || c.Readers > c.Nodes:
		return fmt.Errorf("readers must be from 0 to the %d nodes, not %d", c.Nodes, c.Readers)
	case c.Readers > 0 && !c.Algorithm.Readers:
		return fmt.Errorf("%s has no shared mode; leave out the readers", c.Algorithm.Name)
	case !slices.Contains(Loads(), c.Load):
		return fmt.Errorf("there is no load %q; choose %s, %s or %s", c.Load, Lone, Low, Full)
	case c.Entries < 1 || c.Entries > maxEntries:
		return fmt.Errorf("entries must be from 1 to %d, not %d", maxEntries, c.Entries)
	case c.Hold <= 0 || c.Hold > maxPause:
		return fmt.Errorf("hold must be above 0 and at most %v, not %v", maxPause, c.Hold)
	case c.Think < 0 || c.Think > maxPause:
		return fmt.Errorf("think must be from 0 to %v, not %v", maxPause, c.Think)
	case c.Late < 0:
		return fmt.Errorf("late must be a message's number, counting from 1, not %d", c.Late)
	}
	return nil
}

func (c Config) mode(p lock.Peer) lock.Mode {
	if int(p) >= c.Nodes-c.Readers {
		return lock.Shared
	}
	return lock.Exclusive
}
