package wire

import (
	"cmp"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/membership"
)

// When to dial a member. This file is pure.
//
// A dial has two stages. Connecting costs almost nothing, so after a loss of the
// network it is tried every beat: TCP's own retries back off for longer than a
// lease can spare. A handshake costs as much as dozens of heartbeats, and a host
// that is short of processor time looks silent. So a peer gets one handshake at a
// time, with growing pauses, or redialing would cause the silence that it answers.

const (
	slowDial   = time.Second     // the longest pause between dials
	slowSearch = 4 * time.Second // and between searches for a relay
)

// linkKind is how a peer is reached.
type linkKind uint8

const (
	noLink linkKind = iota // or a silent one
	relayedLink
	directLink
)

// situation is what the policy is told about one peer at one moment.
type situation struct {
	now      clock.Time
	timing   membership.Timing
	link     linkKind
	active   bool    // the peer is, in the view
	quorate  bool    // this node has links to a majority
	yields   bool    // both ends know that the link is lost, and the peer goes first
	founding bool    // this is the first link between two founders of a large cluster
	chance   float64 // random, from 0 to 1
}

// after returns the end of a pause, less up to a quarter so that nodes fall out of step.
func (s situation) after(pause time.Duration) clock.Time {
	return s.now.Add(pause - time.Duration(s.chance*float64(pause/4)))
}

// headStart is how long this end leaves the work to the other.
func (s situation) headStart() time.Duration {
	switch {
	case s.yields && s.founding:
		return s.settling()
	case s.yields:
		return s.timing.Beat()
	}
	return 0
}

// settling is how long the first links of a large cluster may take, since all are made at once.
func (s situation) settling() time.Duration {
	if s.founding {
		return 2500 * time.Millisecond // less than an agent waits for a caller's first byte
	}
	return 0
}

// doubled returns a beat, doubled n times, up to limit.
func (s situation) doubled(n int, limit time.Duration) time.Duration {
	return min(s.timing.Beat()<<min(n, 16), limit)
}

// redial is the policy's state for one peer.
type redial struct {
	upSince, downSince clock.Time // one is 0

	nextDial    clock.Time
	slowDials   int  // since the link was lost
	refused     bool // the last dial was
	handshaking bool
	handshakes  int // since the link was last steady

	nextSearch clock.Time
	lastSearch clock.Time
	searching  bool
	searches   int // since the link was last steady
}

// observe notes whether the link works. Call it before asking what is due.
func (r *redial) observe(s situation) {
	if s.link != noLink {
		r.upSince, r.downSince = cmp.Or(r.upSince, s.now), 0
		r.refused = false
		if s.now.Sub(r.upSince) >= s.timing.Lease {
			r.handshakes, r.searches = 0, 0
		}
	} else if r.downSince == 0 {
		r.upSince, r.downSince = 0, s.now
		r.slowDials = 0
		r.nextSearch = max(r.nextSearch, s.now.Add(s.timing.Beat()+max(s.headStart(), s.settling())))
	}
}

// closed makes a dial due at once, unless links close as fast as they are made.
func (r *redial) closed(s situation, age time.Duration) {
	if age >= s.timing.Beat() {
		r.nextDial, r.handshakes = 0, 0
	}
}

// hurry makes a dial due at once, on news of the peer.
func (r *redial) hurry() { r.nextDial, r.slowDials = 0, 0 }

// dial reports whether to connect now, and for how long to try. Earlier tries go
// on, but the timeout keeps them few.
func (r *redial) dial(s situation) (timeout time.Duration, due bool) {
	if s.link == directLink || r.handshaking || s.now < r.nextDial {
		return 0, false
	}
	// Hurry only while it can save a lease. A refusal says that the agent is gone,
	// and it will dial when it is back; but refusals all round may be a firewall's.
	urgent := s.link == noLink && s.now.Sub(r.downSince) < s.timing.Lease && (!r.refused || !s.quorate)
	pause := s.timing.Beat()
	if !urgent {
		r.slowDials++
		pause = s.doubled(r.slowDials, slowDial)
	}
	r.nextDial = s.after(pause)
	return min(4*pause, handshakeTimeout), true
}

// startHandshake reports whether a new connection is worth a handshake. If so,
// call endHandshake.
func (r *redial) startHandshake(s situation) bool {
	r.refused = false
	if s.link == directLink || r.handshaking {
		return false
	}
	r.handshaking = true
	return true
}

// endHandshake backs off even after a success, since a link that soon falls silent
// again was no cure. The first has no pause: a dying agent resets connections for
// a moment before it refuses them.
func (r *redial) endHandshake(s situation) {
	r.handshaking = false
	r.handshakes++
	r.nextDial = s.now
	if r.handshakes > 1 {
		r.nextDial = s.after(s.doubled(r.handshakes-2, slowDial))
	}
}

// canRelay reports whether the peer has been in reach for long enough to be asked.
// When the network returns, direct links get that long to come back by themselves.
func (r *redial) canRelay(s situation) bool {
	return s.link != noLink && r.upSince != 0 && s.now.Sub(r.upSince) >= 2*s.timing.Beat()
}

// searchDue reports whether to look for a relay now. A peer that takes connections
// is slow, not out of reach, and a relay would only give it more to do.
func (r *redial) searchDue(s situation) bool {
	return s.link == noLink && !r.searching && !r.handshaking && s.now >= r.nextSearch
}

// hurrySearch makes a search due at once, but no more than once a beat.
func (r *redial) hurrySearch(s situation) {
	r.nextSearch = min(r.nextSearch, r.lastSearch.Add(s.timing.Beat()))
}

func (r *redial) startSearch(s situation) {
	r.searching, r.lastSearch = true, s.now
}

// endSearch backs off. Locks wait for an active peer, so its pauses stay short,
// unless it seems to be gone.
func (r *redial) endSearch(s situation) {
	pause := s.doubled(r.searches, slowSearch)
	switch {
	case r.refused:
		pause = s.doubled(r.searches+2, slowSearch)
	case s.active:
		pause = s.doubled(r.searches/2, slowDial)
	}
	r.searching = false
	r.searches++
	r.nextSearch = s.after(pause)
}

// wake returns when to look again: when something falls due, or else in a beat.
func (r *redial) wake(s situation) clock.Time {
	wake := s.now.Add(s.timing.Beat())
	if s.link != directLink && r.nextDial > s.now {
		wake = min(wake, r.nextDial)
	}
	if s.link == noLink && r.nextSearch > s.now {
		wake = min(wake, r.nextSearch)
	}
	return wake
}
