package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// These scenarios are about who votes, as hosts stop, are replaced, or lose their disks.

var paces = []time.Duration{0, 3 * time.Millisecond, 30 * time.Millisecond, testLease / 2, 2 * testLease}

func (s scene) isOff(hosts ...int) func() bool {
	return func() bool {
		return !slices.ContainsFunc(s.group(hosts...), func(h *host) bool { return h.site != nil })
	}
}

func (s scene) isMember(h int) bool {
	_, member := s.judge.newest.Find(s.hosts[h].disk.ID)
	return member
}

func (s scene) failDisk(h int) {
	s.hosts[h].diskFull = true
	s.hosts[h].probeDisk()
	s.runFor(moment)
}

func (s scene) canStop(h int) bool { return s.hosts[h].site.Members.CanStop(s.hosts[h].clock()) }

// changedOneAtATime checks that the majorities of neighbouring views overlap.
func (s scene) changedOneAtATime() {
	s.t.Helper()
	for epoch := uint64(2); epoch <= s.judge.newest.Epoch; epoch++ {
		old, view, changed := s.judge.views[epoch-1], s.judge.views[epoch], 0
		for _, h := range s.hosts {
			_, was := old.Find(h.disk.ID)
			if _, is := view.Find(h.disk.ID); is != was {
				changed++
			}
		}
		s.must(changed <= 1, "one member comes or goes in a view")
	}
}

func TestAnyNumberStopAtAnyPace(t *testing.T) {
	for _, c := range []struct{ hosts, stop int }{{5, 2}, {6, 3}, {7, 4}, {12, 6}, {12, 9}} {
		for _, pace := range paces[:4] {
			play(t, c.hosts, func(s scene) {
				order := s.rand.Perm(c.hosts)
				stopping, rest := order[:c.stop], order[c.stop:]
				holder := s.hold(rest[0])
				for _, h := range stopping {
					s.drain(h, membership.Stop)
					s.runFor(s.upTo(pace))
				}
				s.must(s.runUntil(2*testLease, s.isOff(stopping...)), "all that were told to have stopped")
				s.keeps(holder)
				holder.finish(ipc.Done)
				s.enters(s.ask(rest[1]), moment)
				s.must(len(s.judge.newest.Members) == max(5, len(rest)), "five voters are left, or all that run")
				s.changedOneAtATime()
			})
		}
	}
}

func TestAWholeClusterStopsAndStartsAgain(t *testing.T) {
	for _, size := range []int{1, 2, 3, 8} {
		play(t, size, func(s scene) {
			for h := range size {
				s.drain(h, membership.Stop)
				s.runFor(s.upTo(moment))
			}
			stays := func(h *host) bool { return h.site != nil && !h.site.Members.Stranded(h.clock()) }
			s.must(s.runUntil(testLease, func() bool { return !slices.ContainsFunc(s.hosts, stays) }), "nobody stays for the others")
			for _, h := range s.hosts {
				h.crash()
				h.start()
			}
			s.enters(s.ask(A), failover)
		})
	}
}

func TestAStoppingMemberVotesUntilTheRestAreAMajority(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(A)
		s.drain(B, membership.Stop)
		s.must(s.runUntil(time.Second, s.isOff(B)), "the first stops at once")
		s.drain(C, membership.Stop)
		s.keeps(holder)
		s.must(!s.isOff(C)() && !s.hosts[C].site.Members.Stranded(s.hosts[C].clock()), "the second stays")
		s.must(s.judge.newest.Active().Len() == 2 && s.hosts[C].site.Members.LeaseEnd() == 0, "it stands in, with no lease to give")
		s.take(A, named("other"))
		s.hosts[B].start()
		s.must(s.runUntil(time.Second, s.isOff(C)), "it goes once the first is back")
		s.keeps(holder)
	})
}

func TestEveryHostIsReplacedUnderANewName(t *testing.T) {
	for _, size := range []int{3, 4, 5} {
		for _, pace := range paces {
			play(t, size, func(s scene) {
				for old := range size {
					if s.oneIn(3) {
						s.hosts[old].crash()
					} else {
						s.drain(old, membership.Stop)
						s.must(s.runUntil(time.Second, s.isOff(old)), "the old host stops")
					}
					s.runFor(s.upTo(pace))
					s.addHost().start()
					j := s.ask(size + old)
					s.enters(j, failover+time.Second)
					j.finish(ipc.Done)
					s.runFor(s.upTo(pace))
				}
				s.runFor(testLease)
				s.must(len(s.judge.newest.Members) == size && s.judge.newest.Active().Len() == size, "the newcomers have the old hosts' places")
				s.changedOneAtATime()
			})
		}
	}
}

func TestANewcomerRelievesAMemberThatStaysToVote(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(A)
		s.drain(B, membership.Stop)
		s.runFor(testLease)
		s.drain(C, membership.Stop)
		s.runFor(testLease)
		s.addHost().start()
		s.must(s.runUntil(time.Second, s.isOff(B, C)), "both have stopped")
		s.must(len(s.judge.newest.Members) == 3, "the newcomer takes only one place")
		s.keeps(holder)
	})
}

func TestANewcomerTakesOnlyOnePlace(t *testing.T) {
	play(t, 5, func(s scene) {
		s.hosts[D].crash()
		s.hosts[E].crash()
		s.runFor(failover)
		s.addHost().start()
		s.runFor(testLease)
		s.must(s.isMember(F) && len(s.judge.newest.Members) == 5, "there are still five voters")
		for _, view := range s.judge.views {
			s.must(len(view.Members) >= 5, "there were never fewer")
		}
		s.hosts[D].start()
		s.hosts[E].start()
		s.runFor(testLease)
		s.must(s.judge.newest.Active().Len() == 6, "the one that lost its place joins again")
	})
}

func TestANewcomerPrefersThePlaceOfItsNamesake(t *testing.T) {
	play(t, 5, func(s scene) {
		s.hosts[D].crash()
		s.hosts[E].crash()
		s.runFor(failover)
		s.hosts[E].wipe()
		s.hosts[E].start()
		s.runFor(testLease)
		s.must(s.isMember(D) && s.isMember(E) && len(s.judge.newest.Members) == 5, "the other keeps its vote")
	})
}

func TestAFailingDiskIsAMissingVote(t *testing.T) {
	play(t, 3, func(s scene) {
		s.must(s.canStop(A) && s.canStop(B) && s.canStop(C), "any one can stop")
		s.failDisk(C)
		s.must(!s.canStop(A) && !s.canStop(B) && s.canStop(C), "only the one with the bad disk can stop")
		s.drain(A, membership.Stop)
		s.runFor(testLease)
		s.must(!s.isOff(A)(), "a stopping member stays")
		s.hosts[C].diskFull = false
		s.must(s.runUntil(time.Second, s.isOff(A)), "it goes once the disk works")
	})
}

func TestNoMemberLeavesAMajorityThatCannotVote(t *testing.T) {
	play(t, 3, func(s scene) {
		s.failDisk(C)
		s.drain(A, membership.Leave)
		s.runFor(testLease)
		s.must(s.isMember(A), "A stays a member")
	})
}

func TestAStopDoesNotWaitForVotesThatCannotCome(t *testing.T) {
	play(t, 2, func(s scene) {
		s.failDisk(A)
		s.drain(A, membership.Stop)
		s.must(s.runUntil(testLease, func() bool { return s.hosts[A].site.Members.Stranded(s.hosts[A].clock()) }), "A gives up")
	})
}

func TestAStoppedVoterOutlastsAResetLink(t *testing.T) {
	play(t, 3, func(s scene) {
		s.drain(B, membership.Stop)
		s.runFor(time.Second)
		s.drain(C, membership.Stop)
		s.runFor(time.Second)
		s.must(s.hosts[B].site == nil && s.hosts[C].site != nil, "C stays to vote")
		holder := s.hold(A)
		for range 4 {
			s.disconnect(s.hosts[A], s.hosts[C])
			s.topologyChanged()
			s.runFor(prompt)
		}
		s.must(s.hosts[C].site != nil, "C still votes")
		s.keeps(holder)
	})
}

func TestAMassStopOutlastsABriefOutage(t *testing.T) {
	for delay := time.Duration(0); delay < 100*time.Millisecond; delay += 5 * time.Millisecond {
		play(t, 7, func(s scene) {
			holder := s.hold(A)
			for _, h := range []int{D, E, F, G} {
				s.drain(h, membership.Stop)
			}
			s.runFor(delay)
			s.cut(s.group(A, B, C), s.group(D, E, F, G), true, true)
			s.runFor(testLease / 3)
			s.mend()
			s.runFor(3 * testLease)
			s.must(!holder.lost, "the holder is kept after an outage at "+delay.String())
			s.take(B, named("other"))
		})
	}
}
