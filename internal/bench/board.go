package bench

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// Board is where the clients of one run watch each other and keep score. Its
// zero value is ready, and it has no pointers: map it into several processes,
// and exclusion and handoffs are checked across them.
type Board struct {
	rooms   [MaxNames]room
	tallies [MaxClients]tally
}

// room is the critical section of one name.
type room struct {
	inside   atomic.Int32
	last     atomic.Int32 // the last client to leave, plus one
	leftTime atomic.Int64 // since the plan's start
}

// tally belongs to one client until the run is over.
type tally struct {
	entries  uint64
	timed    uint64 // entries within the plan's duration
	overlaps uint64
	waits    histogram
	gaps     histogram
}

// Result is what a run measured.
type Result struct {
	Rate     float64       `json:"locks_per_second"`
	P50      time.Duration `json:"wait_p50_ns"`
	P99      time.Duration `json:"wait_p99_ns"`
	Longest  time.Duration `json:"wait_max_ns"`
	Gap      time.Duration `json:"gap_p50_ns"` // from a release to another client's entry
	Skew     float64       `json:"off_share"`  // the furthest that a client was from an equal share, as a part of it
	Turns    float64       `json:"new_holder"` // the part of the grants that changed a name's holder
	CPU      time.Duration `json:"-"`          // for a lock, without its hold; 0 unless the caller can measure it
	Entries  uint64        `json:"entries"`    // warm-up included
	Overlaps uint64        `json:"overlaps"`   // entries that found the lock full, warm-up included
}

// Result sums up a run of p, once all of its clients have returned.
func (b *Board) Result(p Plan) Result {
	var sum tally
	tallies := b.tallies[:p.Clients]
	for i := range tallies {
		t := &tallies[i]
		sum.entries += t.entries
		sum.timed += t.timed
		sum.overlaps += t.overlaps
		sum.waits.merge(&t.waits)
		sum.gaps.merge(&t.gaps)
	}
	r := Result{
		Rate:     float64(sum.timed) / p.Duration.Seconds(),
		P50:      sum.waits.quantile(0.5),
		P99:      sum.waits.quantile(0.99),
		Longest:  sum.waits.quantile(1),
		Gap:      sum.gaps.quantile(0.5),
		Entries:  sum.entries,
		Overlaps: sum.overlaps,
	}
	if sum.timed > 0 {
		r.Turns = float64(sum.gaps.count()) / float64(sum.timed)
		share := float64(sum.timed) / float64(p.Clients)
		for i := range tallies {
			r.Skew = max(r.Skew, math.Abs(float64(tallies[i].timed)/share-1))
		}
	}
	return r
}

// Combine takes the median of each figure over several rounds, and the sum of
// each count, so that no overlap is hidden.
func Combine(rounds []Result) Result {
	r := Result{
		Rate:    medianOf(rounds, func(r Result) float64 { return r.Rate }),
		P50:     medianOf(rounds, func(r Result) time.Duration { return r.P50 }),
		P99:     medianOf(rounds, func(r Result) time.Duration { return r.P99 }),
		Longest: medianOf(rounds, func(r Result) time.Duration { return r.Longest }),
		Gap:     medianOf(rounds, func(r Result) time.Duration { return r.Gap }),
		CPU:     medianOf(rounds, func(r Result) time.Duration { return r.CPU }),
		Skew:    medianOf(rounds, func(r Result) float64 { return r.Skew }),
		Turns:   medianOf(rounds, func(r Result) float64 { return r.Turns }),
	}
	for _, round := range rounds {
		r.Entries += round.Entries
		r.Overlaps += round.Overlaps
	}
	return r
}

type figure interface{ float64 | time.Duration }

func medianOf[F figure](rounds []Result, field func(Result) F) F {
	var values []F
	for _, r := range rounds {
		values = append(values, field(r))
	}
	return Median(values)
}

// Median returns the middle of values, of which there must be some.
func Median[F figure](values []F) F {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
