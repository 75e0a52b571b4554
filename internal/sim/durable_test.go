package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// Scenarios of claims and the ledger. Package ledger has those of its own agreement.

func (s scene) owner(r ipc.Request) *owner {
	r.Owner = "owner"
	return &owner{World: s.World, request: r}
}

func nothing() {}

func (s scene) endsWith(j *job, end ipc.EventKind, within time.Duration) {
	s.t.Helper()
	s.runUntil(within, func() bool { return j.done })
	s.must(j.done && j.refusal == end, fmt.Sprintf("%v ends with %d, not %d (%s)", j, end, j.refusal, j.claim.Why))
}

func (s scene) acquired(h int, r ipc.Request) *owner {
	s.t.Helper()
	o := s.owner(r)
	s.endsWith(o.acquire(s.hosts[h], tied, nothing), ipc.Recorded, prompt)
	return o
}

func (s scene) powerCut() {
	for _, h := range s.hosts {
		h.crashFor(s.upTo(time.Second))
	}
	s.runFor(2 * failover)
}

func (s scene) setDisks(full bool) {
	for _, h := range s.hosts {
		h.diskFull = full
	}
}

func (s scene) staysOut(j *job) {
	s.t.Helper()
	s.runFor(2 * failover)
	s.must(!j.done && !j.entered, j.String()+" waits")
}

func TestAHoldOutlivesEveryMember(t *testing.T) {
	for name, r := range kinds {
		if r.IsRecorded() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(s scene) {
				o := s.acquired(A, r)
				s.powerCut()
				for _, old := range []int{A, B, C} {
					s.addHost().start()
					s.runFor(testLease)
					s.drain(old, membership.Leave)
					s.must(s.runUntil(failover, s.isOff(old)), "a founder leaves")
				}
				next := s.ask(D)
				s.staysOut(next)
				s.endsWith(o.renew(s.hosts[E], tied, nothing), ipc.Recorded, prompt)
				s.endsWith(o.release(s.hosts[F], tied, nothing), ipc.Ended, prompt)
				s.enters(next, moment)
			})
		})
	}
}

func TestAMemberThatMissedAHoldWaitsUntilItIsInStep(t *testing.T) {
	play(t, 3, func(s scene) {
		s.drain(C, membership.Stop)
		s.runFor(time.Second)
		s.acquired(A, named("name"))
		s.hosts[C].start()
		s.staysOut(s.ask(C))
	})
}

func TestAnOwnerTakesItsHoldAgainPastThoseWhoWaitForIt(t *testing.T) {
	for _, try := range []bool{false, true} {
		play(t, 3, func(s scene) {
			o := s.acquired(A, ipc.Request{Name: "name", Try: try})
			s.ask(B)
			s.runFor(moment)
			s.endsWith(o.acquire(s.hosts[C], tied, nothing), ipc.Recorded, moment)
		})
	}
}

func TestAnOwnerThatAsksTwiceAtOnceGetsOneSlot(t *testing.T) {
	play(t, 3, func(s scene) {
		o := s.owner(kinds["semaphore"])
		first, second := o.acquire(s.hosts[A], tied, nothing), o.acquire(s.hosts[B], tied, nothing)
		s.endsWith(first, ipc.Recorded, moment)
		s.endsWith(second, ipc.Recorded, moment)
		s.take(C, kinds["semaphore"])
		s.endsWith(s.hosts[C].lock(ipc.Request{Name: "name", Limit: 2, Try: true}, forever), ipc.Busy, moment)
		next := s.hosts[A].lock(kinds["semaphore"], forever)
		s.staysOut(next)
		o.release(s.hosts[C], tied, nothing)
		s.enters(next, moment)
	})
}

// The record would appear beside the next holder.
func TestALockIsKeptWhileItsRecordIsOnItsWay(t *testing.T) {
	play(t, 3, func(s scene) {
		writer := s.followers()[1]
		o := s.owner(named("name"))
		j := o.acquire(s.hosts[writer], tied, nothing)
		for to := range s.hosts {
			s.net.pipes[writer][to].lastLedger = s.now + 2*moment
		}
		s.step(func() bool { return j.atAgent().State == core.Recording })
		next := s.ask(s.another(writer))
		j.kill()
		s.runFor(time.Second)
		record, _ := s.hosts[A].site.Ledger.Find("name", "owner")
		s.must(record == nil || !next.entered, "nobody has entered beside the record")
	})
}

func TestARunThatNeverStartedLeavesNothing(t *testing.T) {
	interruptions := map[string]func(scene, *job){
		"killed":   func(_ scene, j *job) { j.kill() },
		"released": func(_ scene, j *job) { j.finish(ipc.Done) },
		"moved": func(s scene, j *job) {
			j.dead, j.work, j.outcome = true, 0, ipc.Unused
			j.moveTo(s.hosts[B])
		},
	}
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(s scene) {
				j := s.start(A, roamer, ipc.Request{Name: "name", HoldOnFailure: true, Grace: time.Hour})
				for _, h := range s.hosts {
					h.diskTime = moment
				}
				s.step(func() bool { return j.atAgent().State == core.Recording })
				next := s.ask(C)
				interrupt(s, j)
				s.enters(next, testLease)
			})
		})
	}
}

func TestAWriteThatAViewCutsShortIsMadeAgain(t *testing.T) {
	play(t, 3, func(s scene) {
		writer := s.followers()[1]
		for to := range s.hosts {
			s.net.pipes[writer][to].lastLedger = s.now + 2*moment
		}
		j := s.start(writer, tied, ipc.Request{Name: "name", HoldOnFailure: true})
		s.step(func() bool { return j.atAgent().State == core.Recording })
		s.newView(A)
		s.enters(j, time.Second)
		j.kill()
		s.staysOut(s.ask(A))
	})
}

func TestARunThatAsksAgainEndsItsEarlierRecord(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		j := s.start(victim, roamer, kinds["recorded"])
		j.toClient = s.now + forever // it never hears of the grant
		s.step(func() bool { return j.atAgent().State == core.Held })
		next := s.hosts[s.another(victim)].lock(named("name"), 0)
		s.hosts[victim].crash()
		s.enters(j, 2*failover)
		j.finish(ipc.Done)
		s.enters(next, moment)
	})
}

func TestFullDisksStopOnlyWhatNeedsThem(t *testing.T) {
	play(t, 3, func(s scene) {
		s.setDisks(true)
		s.endsWith(s.start(A, tied, kinds["recorded"]), ipc.Unavailable, 2*failover)
		s.take(B, named("other"))
		s.setDisks(false)
		s.enters(s.start(B, tied, kinds["recorded"]), time.Second)
	})
}

func TestAHostThatDiesMidJobCountsAsAFailure(t *testing.T) {
	play(t, 3, func(s scene) {
		j := s.take(A, ipc.Request{Name: "name", HoldOnFailure: true})
		s.powerCut()
		next := s.ask(B)
		s.staysOut(next)
		s.hosts[C].endRecord(tied, "name", j.recordOwner)
		s.enters(next, moment)
	})
}

func TestAGraceOutlastsTheLease(t *testing.T) {
	const grace = 4 * testLease
	losses := map[string]func(scene, *job){
		"cable":   func(s scene, _ *job) { s.isolate(A) },
		"break":   func(_ scene, j *job) { j.breakLock() },
		"cut off": func(s scene, j *job) { j.cutFrom(s.hosts...) },
		"power":   func(s scene, _ *job) { s.powerCut() },
		"moved": func(s scene, j *job) {
			s.move(j, B)
			s.hosts[A].crash()
			s.runFor(2 * grace)
			s.must(!j.lost, "the holder is kept")
			j.cutFrom(s.hosts...)
		},
	}
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(s scene) {
				j := s.takeAs(A, roamer, ipc.Request{Name: "name", Grace: grace})
				s.confine(j)
				lose(s, j)
				s.enters(s.ask(C), 2*grace)
				s.must(j.done, "the holder has stopped")
			})
		})
	}
}

func TestAnotherHostTakesOverAFailedPeriod(t *testing.T) {
	play(t, 3, func(s scene) {
		r := ipc.Request{Name: "name", OncePer: time.Hour, Period: 1, Attempts: 2}
		s.take(A, r)
		standby, last := s.hosts[B].lock(r, forever), s.hosts[C].lock(r, forever)
		s.hosts[A].crash()
		s.must(s.runUntil(failover+time.Second, func() bool { return standby.entered || last.entered }), "a standby starts")
		if last.entered {
			standby, last = last, standby
		}
		standby.finish(ipc.Failed)
		s.endsWith(last, ipc.Exhausted, moment)

		r.Period++
		s.take(B, r).finish(ipc.Done)
		s.runFor(moment)
		s.powerCut()
		s.endsWith(s.hosts[A].lock(r, forever), ipc.Skipped, failover)
	})
}

func TestATryTellsThisPeriodsJobFromAnEarlierOne(t *testing.T) {
	play(t, 3, func(s scene) {
		r := ipc.Request{Name: "name", Try: true, OncePer: time.Hour, Period: 1, Attempts: 1}
		var ticks []*job
		for _, h := range s.hosts {
			ticks = append(ticks, h.lock(r, forever))
		}
		s.runFor(moment)
		for _, j := range ticks {
			s.must(j.entered || j.refusal == ipc.Busy, j.String()+" starts or is busy")
		}
		r.Period++
		s.endsWith(s.hosts[A].lock(r, forever), ipc.Exhausted, testLease)
	})
}

func TestAnOutcomeIsRecordedThroughTheNextAgent(t *testing.T) {
	play(t, 3, func(s scene) {
		j := s.takeAs(A, resumer, kinds["recorded"])
		s.hosts[A].crashFor(testLease / 2)
		j.finish(ipc.Done)
		s.runFor(testLease)
		record, _ := s.hosts[B].site.Ledger.Find("name", j.recordOwner)
		s.must(j.claim.End == ipc.Ended && record == nil, "the success is recorded")
	})
}

// The waiter's old node hears neither from it nor of its move, and is back before it would give it up.
func TestAWaiterThatWasLeftBehindWritesNoRecord(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		other := s.another(victim)
		first := s.hold(other)
		j := s.start(victim, roamer, ipc.Request{Name: "name", HoldOnFailure: true})
		s.runFor(moment)
		s.hosts[other].wallSkew = -time.Second // so the new request goes before the old one
		j.cutFrom(s.hosts[victim])
		s.sever(victim, other) // one link, so that it stays active
		j.moveTo(s.hosts[other])
		s.runFor(moment)
		s.mend()
		s.runFor(testLease / 10)
		first.finish(ipc.Done)
		s.enters(j, prompt)
		j.finish(ipc.Done)
		s.runFor(2 * failover)
		s.take(other, named("name"))
	})
}

func TestARequestThatAFrozenAgentReadsLateWritesNoRecord(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		s.suspend(victim)
		o := s.owner(named("name"))
		j := o.acquire(s.hosts[victim], roamer, nothing)
		j.cutFrom(s.hosts[victim])
		s.endsWith(j, ipc.Recorded, testLease)
		s.endsWith(o.release(j.host, tied, nothing), ipc.Ended, prompt)
		s.hosts[victim].backlog = slices.DeleteFunc(s.hosts[victim].backlog, func(e *event) bool { return e.isLock })
		s.runFor(3 * testLease)
		s.reinstate(victim)
		s.runFor(testLease)
		s.take(victim, named("name"))
	})
}

func TestABreakThatFindsOnlyTheRecordReachesTheHolder(t *testing.T) {
	const grace = 4 * testLease
	for _, r := range []ipc.Request{{Name: "name", Grace: grace}, {Name: "name", HoldOnFailure: true}} {
		play(t, 3, func(s scene) {
			victim := s.followers()[0]
			other := s.hosts[s.another(victim)]
			j := s.takeAs(victim, resumer, r)
			s.hosts[victim].update(func(m *membership.Machine, now clock.Time) { m.StepAside(true, now) })
			s.becomes(victim, membership.Suspended, time.Second)
			s.judge.breaks[j.recordOwner] = other.endRecord(tied, "name", j.recordOwner)
			next := other.lock(named("name"), forever)
			s.runFor(2 * grace)
			s.hosts[victim].update(func(m *membership.Machine, now clock.Time) { m.StepAside(false, now) })
			s.must(s.runUntil(testLease, func() bool { return j.lost }), "the holder is told")
			s.enters(next, 2*grace)
		})
	}
}
