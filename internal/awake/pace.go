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

	// A sleeper that is woken goes ahead of a process that hogs the core, but a
	// poller that gave way waits out the hog's turn. So after a long wait, polling
	// rests for this many times as long, which bounds the share of time lost.
	restFactor  = 30
	longestRest = time.Second
	overlapRest = 10 * time.Millisecond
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

// gaveWay notes a time that other processes had the core.
func (p *pace) gaveWay(from, to clock.Time) {
	if away := to.Sub(from); away > longestGap {
		p.restUntil = to.Add(min(restFactor*away, longestRest))
	}
}

func (p *pace) brisk(now clock.Time) bool {
	return p.run == streak && now.Sub(p.last) <= longestGap && now >= p.restUntil
}
