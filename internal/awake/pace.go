package awake

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
)

const (
	// Polling starts after a streak of work with no longer gap than this, and
	// stops at the first such gap.
	longestGap = time.Millisecond
	streak     = 8

	overlapRest = 10 * time.Millisecond
	longestRest = time.Minute
)

// pace decides when polling pays.
type pace struct {
	last      clock.Time
	run       int // of work with short gaps, up to last
	restUntil clock.Time
	underWay  int
}

func (p *pace) count(now clock.Time, underWay int) {
	// Work that overlaps keeps the cores awake by itself, and gains more from
	// being gathered. Work done one piece at a time leaves the number steady.
	if underWay != p.underWay {
		p.restUntil = max(p.restUntil, now.Add(overlapRest))
	}
	if now.Sub(p.last) > longestGap {
		p.run = 0
	}
	p.last, p.underWay, p.run = now, underWay, min(p.run+1, streak)
}

// gaveWay notes a time that the poller was off its core. A long one is polling's
// own doing: it waited out the turn of a hog that a sleeper would have gone ahead
// of, or it used up a CPU quota. So polling rests, by the square of that time:
// 90 ms after a hog's 3 ms, and 25 s after a quota's 50 ms.
func (p *pace) gaveWay(from, to clock.Time) {
	if away := min(to.Sub(from), time.Second); away > longestGap {
		p.restUntil = to.Add(min(away*away/(100*time.Microsecond), longestRest))
	}
}

func (p *pace) brisk(now clock.Time) bool {
	return p.run == streak && now.Sub(p.last) <= longestGap && now >= p.restUntil
}
