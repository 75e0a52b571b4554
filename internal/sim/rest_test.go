package sim

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// Scenarios of a cluster that is large enough for idle members to rest.

const restingHosts = 9

// Few of the usual seeds have enough hosts.
func TestLargeClustersAtRandom(t *testing.T) {
	var story io.Writer
	if *trace {
		story = os.Stdout
	}
	for seed := *firstSeed; seed <= *firstSeed+*seedCount/100; seed++ {
		if r := runWith(seed, 8+int(seed%4), story); r.Err != nil {
			t.Errorf("%v\n\treplay: go test ./internal/sim -run LargeClusters -first %d -seeds 1 -story", r.Err, seed)
		}
	}
}

// heartbeats returns how many each host sends in a lease, which is 20 beats.
func (s scene) heartbeats() (sent [maxHosts]int) {
	s.onSend = func(from *host, e *membership.Envelope) {
		if e.Kind == membership.Heartbeat {
			sent[from.index]++
		}
	}
	s.runFor(testLease)
	s.onSend = nil
	for i := range sent {
		sent[i] /= len(s.hosts) - 1
	}
	return sent
}

// endOfRest runs until just before a resting host's next heartbeat, when its lease is oldest.
func (s scene) endOfRest(h int) {
	s.t.Helper()
	site, timing := s.hosts[h].site, s.judge.newest.Timing()
	s.must(s.runUntil(testLease, func() bool {
		return site.Members.LeaseEnd().Sub(s.hosts[h].clock()) < testLease-timing.Rest-timing.Beat()/2
	}), "it rests")
}

func TestOnlyIdleMembersOfALargeClusterRest(t *testing.T) {
	play(t, restingHosts, func(s scene) {
		epoch, holder := s.judge.newest.Epoch, s.hold(B)
		sent := s.heartbeats()
		s.must(sent[B] >= 19 && sent[C] <= 6, "the holder's node sends every beat, and another one in four")
		holder.finish(ipc.Done)
		s.runFor(testLease)
		s.must(s.heartbeats()[B] <= 6, "it rests again")
		s.must(s.judge.newest.Epoch == epoch, "nobody is taken for silent")
	})
	play(t, 7, func(s scene) { s.must(s.heartbeats()[B] >= 19, "a small cluster never rests") })
}

func TestAHolderOnANodeThatRestedSurvivesAnOutage(t *testing.T) {
	play(t, restingHosts, func(s scene) {
		for _, h := range []int{A, B} {
			s.endOfRest(h)
			holder := s.hold(h)
			s.cut(s.hosts, s.hosts, true, true)
			s.runFor(s.judge.newest.Timing().Outage() * 1000 / fastClock)
			s.mend()
			s.keeps(holder)
			holder.finish(ipc.Done)
			s.runFor(testLease)
		}
	})
}

// A coordinator needs no message to grant, so only its lease can hold it back.
func TestARestingNodeGrantsNothingUnderItsOldLease(t *testing.T) {
	play(t, restingHosts, func(s scene) {
		h := A
		if coordinator := s.byID(s.judge.newest.Coordinator); coordinator != nil {
			h = coordinator.index
		}
		s.endOfRest(h)
		s.cut(s.hosts, s.hosts, true, true)
		waiter := s.ask(h)
		s.runFor(s.judge.newest.Timing().Outage() / 2)
		s.must(!waiter.entered, "it waits for an acknowledgement")
		s.mend()
		s.enters(waiter, testLease)
	})
}

func TestARestingClusterSuspendsAFrozenMemberPromptly(t *testing.T) {
	play(t, restingHosts, func(s scene) {
		victim := pick(s.World, s.followers()...)
		s.hosts[victim].pause()
		s.take(s.another(victim), named("name"))
		timing := s.judge.newest.Timing()
		s.becomes(victim, membership.Suspended, timing.Absence())
	})
}

func TestOneAccuserWakesThoseThatRest(t *testing.T) {
	play(t, restingHosts, func(s scene) {
		s.hold(A)
		s.runFor(s.upTo(testLease))
		s.hosts[restingHosts-1].pause()
		accused := false
		s.onSend = func(_ *host, e *membership.Envelope) {
			accused = accused || e.Report != nil && !e.Report.Accused.Empty()
		}
		s.must(s.runUntil(testLease, func() bool { return accused }), "one accuses it")
		s.becomes(restingHosts-1, membership.Suspended, 200*time.Millisecond)
	})
}

func TestATryOnARestingNodeIsGranted(t *testing.T) {
	play(t, restingHosts, func(s scene) {
		s.endOfRest(B)
		s.take(B, ipc.Request{Name: "name", Try: true})
	})
}
