package classic

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

// Result is what happened in a run.
type Result struct {
	Config
	Elapsed  time.Duration
	Messages int // a broadcast counts once
	Sent     map[Kind]int
	Handled  []int    // messages sent or received, by node
	Span     uint64   // the widest gap between sequence numbers in use at one time
	Turns    []*Turn  // in order of asking
	Flights  []Flight // the first Config.Trace

	handoffs []time.Duration
}

// Turn is one request, from asking to release.
type Turn struct {
	Node                 lock.Peer
	Mode                 lock.Mode
	Seq                  uint64
	Asked, Entered, Left time.Duration
	Passed               int  // how many later, conflicting requests went first
	Overlapped           bool // with a conflicting holder

	holding bool
}

// Flight is one message's way to one node.
type Flight struct {
	From, To      lock.Peer
	Kind          Kind
	Sent, Arrived time.Duration
}

// PerEntry divides a count by the number of entries.
func (r *Result) PerEntry(count int) float64 { return float64(count) / float64(r.Entries) }

// Busiest returns the most messages that one node sent and received, per entry.
func (r *Result) Busiest() float64 { return r.PerEntry(slices.Max(r.Handled)) }

// Handoff returns the median delay from a release to the entry of a node that
// was waiting for it. It reports false if nobody ever was.
func (r *Result) Handoff() (time.Duration, bool) { return median(r.handoffs), len(r.handoffs) > 0 }

// Waits returns the median and the longest time from asking to entering.
func (r *Result) Waits() (typical, longest time.Duration) {
	waits := make([]time.Duration, len(r.Turns))
	for i, t := range r.Turns {
		waits[i] = t.Entered - t.Asked
	}
	return median(waits), slices.Max(waits)
}

// MostPassed returns the most later requests that went before any one request.
func (r *Result) MostPassed() (most int) {
	for _, t := range r.Turns {
		most = max(most, t.Passed)
	}
	return most
}

// Fairness returns Jain's index of the entries of the nodes that asked: 1 when
// all had as many, 1/N when one had nearly all.
func (r *Result) Fairness() float64 {
	entries := map[lock.Peer]int{}
	for _, t := range r.Turns {
		entries[t.Node]++
	}
	var squares float64
	for _, n := range entries {
		squares += float64(n) * float64(n)
	}
	return float64(r.Entries) * float64(r.Entries) / (float64(len(entries)) * squares)
}

func median(values []time.Duration) time.Duration {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
