package wire

import (
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/membership"
)

const (
	lease = 5 * time.Second
	beat  = 250 * time.Millisecond
)

// story runs the policy for one peer, on a clock of its own.
type story struct {
	redial
	situation
	dials, searchTimes []time.Duration // since the link was lost
	timeouts           []time.Duration
	lost               clock.Time
}

// newStory begins as a steady link is lost.
func newStory() *story {
	s := &story{situation: situation{now: 1, timing: membership.Timing{Lease: lease}, link: directLink, active: true, quorate: true}}
	s.pass(2*lease, nil)
	s.link, s.lost = noLink, s.now
	return s
}

// pass lets time go by. Every search fails at once, and outcome follows each dial.
func (s *story) pass(d time.Duration, outcome func()) {
	for end := s.now.Add(d); s.now < end; s.now = s.now.Add(time.Millisecond) {
		s.observe(s.situation)
		if s.searchDue(s.situation) {
			s.searchTimes = append(s.searchTimes, s.now.Sub(s.lost))
			s.startSearch(s.situation)
			s.endSearch(s.situation)
		}
		if timeout, due := s.dial(s.situation); due {
			s.dials, s.timeouts = append(s.dials, s.now.Sub(s.lost)), append(s.timeouts, timeout)
			outcome()
		}
	}
}

func unanswered()        {}
func (s *story) refuse() { s.refused = true }
func (s *story) shakeHands() {
	s.startHandshake(s.situation)
	s.endHandshake(s.situation)
}

func wantTimes(t *testing.T, what string, got []time.Duration, milliseconds ...time.Duration) {
	t.Helper()
	for i := range milliseconds {
		milliseconds[i] *= time.Millisecond
	}
	if !slices.Equal(got, milliseconds) {
		t.Errorf("%s at %v, want %v", what, got, milliseconds)
	}
}

func TestAPeerOutOfReachIsDialedEachBeatForALeaseAndThenSlowly(t *testing.T) {
	s := newStory()
	s.pass(lease+3*time.Second, unanswered)
	wantTimes(t, "the first dials", s.dials[:3], 0, 250, 500)
	wantTimes(t, "the last dials", s.dials[lease/beat:], 5000, 5500, 6500, 7500)
	wantTimes(t, "searches", s.searchTimes[:8], 250, 500, 750, 1250, 1750, 2750, 3750, 4750)
	for i, at := range s.dials {
		pending := 0
		for j := range i + 1 {
			if s.dials[j]+s.timeouts[j] > at {
				pending++
			}
		}
		if pending > 4 {
			t.Errorf("%d dials are under way at %v", pending, at)
		}
	}
}

func TestRefusalsBackOffUnlessTheMajorityIsLost(t *testing.T) {
	s := newStory()
	s.pass(4*time.Second, s.refuse)
	wantTimes(t, "dials", s.dials, 0, 250, 750, 1750, 2750, 3750)
	wantTimes(t, "searches", s.searchTimes, 250, 1250, 3250)

	s = newStory()
	s.quorate = false
	s.pass(1100*time.Millisecond, s.refuse)
	wantTimes(t, "dials without a majority", s.dials, 0, 250, 500, 750, 1000)
}

func TestASlowPeerGetsOneHandshakeAndNothingElse(t *testing.T) {
	s := newStory()
	s.pass(handshakeTimeout, func() { s.startHandshake(s.situation) })
	wantTimes(t, "dials", s.dials, 0)
	wantTimes(t, "searches", s.searchTimes)
	if s.startHandshake(s.situation) {
		t.Error("an earlier dial may start a second handshake")
	}
}

func TestHandshakesThatCureNothingBackOff(t *testing.T) {
	s := newStory()
	s.pass(3*time.Second, func() {
		s.shakeHands()
		s.closed(s.situation, time.Millisecond)
	})
	wantTimes(t, "dials", s.dials, 0, 1, 251, 751, 1751, 2751)

	s.dials = nil
	s.closed(s.situation, lease)
	s.pass(time.Millisecond, unanswered)
	wantTimes(t, "the dial after a steady link closed", s.dials, 3000)
}

func TestNoHandshakeStartsOnceTheLinkIsBack(t *testing.T) {
	s := newStory()
	s.link = directLink
	if s.startHandshake(s.situation) {
		t.Error("it would")
	}
}

func TestOneEndSearchesFirst(t *testing.T) {
	s := newStory()
	s.yields = true
	s.pass(2*beat+time.Millisecond, unanswered)
	wantTimes(t, "the other's searches", s.searchTimes, 500)
}

func TestASearchCanBeHurriedOnceABeat(t *testing.T) {
	s := newStory()
	for range 600 {
		s.observe(s.situation)
		s.hurrySearch(s.situation)
		s.pass(time.Millisecond, unanswered)
	}
	wantTimes(t, "searches", s.searchTimes, 0, 250, 500)
}

func TestALinkThatHasJustReturnedIsNoRelay(t *testing.T) {
	s := newStory()
	s.pass(time.Second, unanswered)
	s.link = directLink
	for _, want := range []bool{false, true} {
		s.pass(beat+time.Millisecond, nil)
		if got := s.canRelay(s.situation); got != want {
			t.Errorf("after %v: %v", s.now.Sub(s.upSince), got)
		}
	}
}

func TestJitterOnlyShortensPauses(t *testing.T) {
	s := newStory()
	s.chance = 1
	s.pass(400*time.Millisecond, unanswered)
	wantTimes(t, "dials", s.dials, 0, 188, 376)
}
