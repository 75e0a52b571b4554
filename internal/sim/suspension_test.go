package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Scenarios of suspension.

// prompt is how long other names may wait for a member that has frozen.
const prompt = 300 * time.Millisecond

func (s scene) take(h int, r ipc.Request) *job {
	s.t.Helper()
	j := s.hosts[h].lock(r, forever)
	s.enters(j, prompt)
	return j
}

func named(name string) ipc.Request { return ipc.Request{Name: name} }

func (s scene) state(h int) membership.MemberState {
	p, _ := s.judge.newest.Find(s.hosts[h].disk.ID)
	return s.judge.newest.Members[p].State
}

func (s scene) becomes(h int, state membership.MemberState, within time.Duration) {
	s.t.Helper()
	s.must(s.runUntil(within, func() bool { return s.state(h) == state }), s.hosts[h].String()+" is "+state.String())
}

// suspend freezes a member's agent until the others have suspended it.
func (s scene) suspend(h int) {
	s.t.Helper()
	s.hosts[h].pause()
	s.becomes(h, membership.Suspended, time.Second)
}

func (s scene) reinstate(h int) {
	s.t.Helper()
	s.hosts[h].resume()
	s.becomes(h, membership.Active, testLease)
}

// followers returns the hosts other than the coordinator, if there is one.
func (s scene) followers() (hosts []int) {
	for i, h := range s.hosts {
		if h.disk.ID != s.judge.newest.Coordinator {
			hosts = append(hosts, i)
		}
	}
	return hosts
}

func (s scene) another(h int) int { return (h + 1) % len(s.hosts) }

func TestASilentMemberHoldsBackOnlyItsOwnNames(t *testing.T) {
	faults := map[string]func(scene, int){
		"crash":  func(s scene, h int) { s.hosts[h].crash() },
		"freeze": func(s scene, h int) { s.hosts[h].pause() },
		"cable":  func(s scene, h int) { s.isolate(h) },
	}
	for name, fault := range faults {
		for _, size := range []int{3, 5} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				play(t, size, func(s scene) {
					victim := pick(s.World, s.followers()...)
					s.take(victim, named("earlier")).finish(ipc.Done)
					holder := s.hold(victim)
					s.runFor(2 * time.Second)
					fault(s, victim)
					next := s.ask(s.another(victim))
					s.take(s.another(victim), named("earlier"))
					s.becomes(victim, membership.Suspended, time.Second)
					s.must(!next.entered, "its own name waits")
					s.enters(next, failover)
					s.must(holder.done, "its holder has stopped")
				})
			})
		}
	}
}

func TestANameTakenJustBeforeACrashIsHeldBack(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		s.hold(victim)
		s.hosts[victim].crash()
		s.enters(s.ask(s.another(victim)), failover)
	})
}

// A member may enter on a kept permission, or on a REPLY that was on its way,
// without another word to anyone.
func TestAnAccountHasWhatAMemberMayYetEnter(t *testing.T) {
	for name, before := range map[string]func(s scene, victim int) *job{
		"held from an earlier view": func(s scene, victim int) *job {
			j := s.hold(victim)
			s.newView(victim)
			s.runFor(2 * time.Second)
			return j
		},
		"a kept permission": func(s scene, victim int) *job {
			s.hold(victim).finish(ipc.Done)
			s.runFor(moment)
			s.resetLinks(victim)
			return s.hold(victim)
		},
		"a wait": func(s scene, victim int) *job {
			holder := s.hold(s.another(victim))
			j := s.ask(victim)
			s.runFor(moment)
			s.disconnect(s.hosts[victim], s.hosts[s.another(s.another(victim))])
			s.topologyChanged()
			s.runFor(2 * time.Second)
			holder.finish(ipc.Done)
			s.enters(j, moment)
			return j
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(s scene) {
				victim := s.followers()[0]
				before(s, victim)
				s.hosts[victim].crash()
				s.enters(s.ask(s.another(victim)), failover)
			})
		})
	}
}

func TestSuspensionTakesNoLockAndEndsByItself(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := pick(s.World, A, B, C)
		holder := s.hold(victim)
		s.suspend(victim)
		next := s.ask(s.another(victim))
		s.runFor(moment)
		s.reinstate(victim)
		s.keeps(holder)
		holder.finish(ipc.Done)
		s.enters(next, moment)
	})
}

func TestAMemberThatWasAwayKnowsNothingOfOthersNames(t *testing.T) {
	for _, missesTheView := range []bool{false, true} {
		play(t, 5, func(s scene) {
			away, holder := s.followers()[0], s.followers()[1]
			if missesTheView {
				s.isolate(away)
				s.becomes(away, membership.Suspended, time.Second)
			} else {
				s.suspend(away)
			}
			s.hold(holder)
			s.net.lag[holder][away] = time.Second // its account is late
			s.mend()
			s.hosts[away].resume()
			s.hosts[holder].crash()
			s.enters(s.ask(away), 2*failover)
		})
	}
}

func TestRestartsInTurnLeaveOtherNamesAlone(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(s.followers()[0])
		s.restart(s.followers()[0])
		s.take(s.followers()[0], named("unused"))
		s.enters(s.ask(s.followers()[0]), failover)
		s.must(holder.done, "the holder under the first process has stopped")
	})
	play(t, 3, func(s scene) {
		for _, h := range s.followers() {
			s.restart(h)
			s.runFor(500 * time.Millisecond)
		}
		for h := range s.hosts {
			s.take(h, named(fmt.Sprint("unused", h)))
		}
	})
}

func TestASuspendedWaiterBarsNobody(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		holder := s.hold(s.another(victim))
		s.ask(victim)
		s.runFor(moment)
		s.hosts[victim].crash()
		s.becomes(victim, membership.Suspended, time.Second)
		holder.finish(ipc.Done)
		s.take(s.another(s.another(victim)), named("name"))
	})
}

func TestADeadReaderBarsOnlyWriters(t *testing.T) {
	play(t, 3, func(s scene) {
		victim, read := s.followers()[0], ipc.Request{Name: "name", Shared: true}
		s.take(victim, read)
		s.hosts[victim].crash()
		s.take(s.another(victim), read).finish(ipc.Done)
		s.enters(s.ask(s.another(victim)), failover)
	})
}

func TestADeadHoldersSlotIsPassedOver(t *testing.T) {
	play(t, 3, func(s scene) {
		victim, two := s.followers()[0], ipc.Request{Name: "name", Limit: 2}
		s.take(victim, two)
		s.runFor(2 * time.Second)
		s.hosts[victim].crash()
		s.take(s.another(victim), two)
		s.enters(s.hosts[s.another(victim)].lock(ipc.Request{Name: "name", Limit: 2, Try: true}, 0), failover)
	})
}

// unlink cuts the link between the last two hosts, with no way round. The last is suspended.
func (s scene) unlink() (victim, other int) {
	s.t.Helper()
	victim, other = len(s.hosts)-1, len(s.hosts)-2
	s.sever(victim, other)
	s.becomes(victim, membership.Suspended, 2*time.Second)
	s.runFor(moment)
	return victim, other
}

func TestALiveSuspendedMemberAccountsForItsHolders(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(C)
		blocker := s.take(A, named("wanted"))
		s.hosts[C].lock(ipc.Request{Name: "partly", Also: []string{"wanted"}}, forever)
		s.runFor(moment)
		_, other := s.unlink()
		blocker.finish(ipc.Done)
		s.take(other, ipc.Request{Name: "partly", Also: []string{"wanted"}})

		try := s.hosts[A].lock(ipc.Request{Name: "name", Try: true}, 0)
		next := s.ask(other)
		s.keeps(holder)
		s.must(try.refusal == ipc.Busy && !next.entered, "its holder keeps others out")
		holder.finish(ipc.Done)
		s.enters(next, moment)
	})
}

func TestTheEndThatCannotConnectIsSuspended(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hosts[B].update((*membership.Machine).Dialed) // while it was still well
		s.runFor(prompt)
		s.sever(B, C)
		s.hosts[C].update((*membership.Machine).Dialed)
		s.becomes(B, membership.Suspended, 2*time.Second)
		s.take(C, named("name"))
	})
}

func TestAnAccountCutShortDoesNotCount(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		s.hold(victim)
		for _, h := range s.hosts {
			tail := core.Message{Peer: s.hosts[victim].disk.ID, Epoch: s.judge.newest.Epoch}
			tail.Message = lock.Message{Kind: lock.Account, Seq: uint64(victim), Counter: 1, Held: true}
			h.do(func(site *core.Site, now core.Now) { site.Receive(&tail, now) })
		}
		s.runFor(moment)
		s.hosts[victim].crash()
		s.enters(s.ask(s.another(victim)), failover)
	})
}

func TestACrashLoopHarmsOnlyItsHost(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hosts[A].crash() // under central it may be the coordinator, whose death holds back every name
		s.runFor(failover)
		coordinator, epoch := s.judge.newest.Coordinator, s.judge.newest.Epoch
		const rounds = 40
		for round := range rounds {
			s.restart(A)
			s.runFor(s.upTo(prompt))
			j := s.hosts[B].lock(named(fmt.Sprint(round)), 0)
			s.enters(j, prompt)
		}
		s.must(s.judge.newest.Coordinator == coordinator, "the sick host does not get the post back")
		s.must(s.judge.newest.Epoch-epoch < rounds, "it is admitted only a few times a lease")
	})
}

func TestACrashLoopDoesNotHoldUpAJoin(t *testing.T) {
	play(t, 5, func(s scene) {
		var loop func()
		loop = func() {
			s.restart(E)
			s.after(testLease/2, loop)
		}
		loop()
		s.addHost().start()
		s.enters(s.ask(F), 3*failover)
	})
}

func TestAHostThatKeepsFailingWaitsLongerEachTime(t *testing.T) {
	play(t, 3, func(s scene) {
		epoch := s.judge.newest.Epoch
		for range 40 {
			s.hosts[C].pause()
			s.runFor(700 * time.Millisecond)
			s.hosts[C].resume()
			s.runFor(1500 * time.Millisecond)
		}
		s.must(s.judge.newest.Epoch-epoch <= 8, "it causes only a few views")
		s.becomes(C, membership.Active, 35*time.Second)
	})
}

func TestASlowClusterGrowsPatient(t *testing.T) {
	play(t, 5, func(s scene) {
		epoch := s.judge.newest.Epoch
		for range 200 {
			h := pick(s.World, s.hosts...)
			h.pause()
			s.runFor(250*time.Millisecond + s.upTo(150*time.Millisecond))
			h.resume()
		}
		s.must(s.judge.newest.Epoch-epoch <= 20, fmt.Sprint("there are few views, not ", s.judge.newest.Epoch-epoch))
		s.runFor(2 * time.Second)
		s.must(s.judge.newest.Active().Len() == 5, "all are active")
	})
}

func TestDistanceCausesNoViews(t *testing.T) {
	play(t, 5, func(s scene) {
		epoch := s.judge.newest.Epoch
		s.net.latency = 40 * time.Millisecond
		for i := range 100 {
			s.enters(pick(s.World, s.hosts...).lock(named(fmt.Sprint(i%3)), 0), time.Second)
		}
		s.must(s.judge.newest.Epoch == epoch, "the view stands")
	})
}

func TestAMajorityStaysActive(t *testing.T) {
	play(t, 3, func(s scene) {
		s.unlink()
		s.mend()
		s.hosts[B].pause()
		s.runFor(time.Second)
		for _, v := range s.judge.views {
			s.must(v.Suspended().Empty() || v.Active().Len() >= v.Majority(), "suspension leaves a majority active")
		}
		s.must(s.state(B) == membership.Suspended && s.state(C) == membership.Active, "the one that answers takes the other's place")
	})
}

func TestAListHasTheStrongestModeOfAName(t *testing.T) {
	play(t, 3, func(s scene) {
		victim, read := s.followers()[0], ipc.Request{Name: "name", Shared: true}
		s.take(victim, read).finish(ipc.Done)
		s.hold(victim).finish(ipc.Done)
		s.runFor(moment)
		s.resetLinks(victim) // so that it gives a whole account while it only keeps permissions
		s.hold(victim)
		s.hosts[victim].crash()
		s.enters(s.hosts[s.another(victim)].lock(read, 0), failover)
	})
}

func (s scene) resetLinks(h int) {
	for _, other := range s.hosts {
		s.disconnect(s.hosts[h], other)
	}
	s.topologyChanged()
	s.runFor(prompt)
}

func TestANameTakenAgainIsNotStruck(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		holder := s.hold(s.another(victim))
		s.ask(victim).finish(ipc.Done) // with no permission left, it is unused for a moment
		s.runFor(time.Millisecond)
		holder.finish(ipc.Done)
		s.hold(victim)
		s.runFor(time.Second)
		s.hosts[victim].crash()
		s.enters(s.ask(s.another(victim)), failover)
	})
}

func TestANodeThatMissesItsOwnSuspensionKnowsNothing(t *testing.T) {
	play(t, 5, func(s scene) {
		away, holder := s.followers()[0], s.followers()[1]
		s.isolate(away)
		s.becomes(away, membership.Suspended, time.Second)
		s.hold(holder)
		s.hosts[holder].crash()
		s.becomes(holder, membership.Suspended, time.Second)
		// No view that reinstates a member is chosen without a word from it, so the test makes one.
		skipped := *s.judge.newest
		skipped.Epoch++
		skipped.Members = slices.Clone(skipped.Members)
		skipped.Members[away].State = membership.Active
		s.mend()
		for _, h := range s.hosts {
			h.update(func(m *membership.Machine, now clock.Time) {
				m.Receive(1, &membership.Message{Kind: membership.Announce, View: &skipped}, now)
			})
		}
		s.enters(s.ask(away), failover)
	})
}

// The head of one account and the tail of another, either side of a new connection.
func TestEarlyPiecesOfTwoAccountsAreNotJoined(t *testing.T) {
	play(t, 3, func(s scene) {
		if s.config.Algorithm != "ra" {
			return
		}
		s.hold(A)
		id, epoch := s.hosts[A].disk.ID, s.judge.newest.Epoch+1
		s.hosts[B].do(func(site *core.Site, now core.Now) {
			site.Receive(&core.Message{Peer: id, Epoch: epoch, Message: lock.Message{Kind: lock.Account, Seq: A}}, now)
			site.Connected(id, now)
			site.Receive(&core.Message{Peer: id, Epoch: epoch, Message: lock.Message{Kind: lock.Account, Seq: A, Counter: 1, Held: true}}, now)
		})
		s.runFor(moment)
		s.newView(A)
		s.runFor(prompt)
		s.hosts[A].crash()
		s.enters(s.ask(B), failover)
	})
}

func TestABarIsLiftedOnlyUnderALease(t *testing.T) {
	play(t, 5, func(s scene) {
		holder := s.hold(E)
		s.unlink()
		s.ask(C)
		s.runFor(moment)
		grants := s.judge.grants
		s.cut(s.group(C, E), s.group(A, B, D), true, true)
		s.runFor(testLease * 3 / 4)
		holder.finish(ipc.Done)
		s.runFor(testLease)
		s.must(s.judge.grants == grants, "a node whose lease is nearly out grants nothing")
	})
}

func TestOtherViewsDoNotPutOffTheMendingOfACutLink(t *testing.T) {
	play(t, 5, func(s scene) {
		s.sever(D, E)
		for range 6 {
			s.runFor(500 * time.Millisecond)
			s.hosts[A].update((*membership.Machine).NeedView)
		}
		s.must(s.judge.newest.Active().Len() == 4, "one end is suspended")
	})
}

func TestOfThreeCutLinksTheMemberWithTwoIsSuspended(t *testing.T) {
	play(t, 5, func(s scene) {
		s.sever(A, D)
		s.becomes(D, membership.Suspended, 2*time.Second)
		s.sever(C, E)
		s.becomes(E, membership.Suspended, 2*time.Second)
		s.sever(A, B)
		s.becomes(A, membership.Suspended, 2*time.Second)
		s.enters(s.hosts[B].lock(named("name"), 0), failover)
	})
}
