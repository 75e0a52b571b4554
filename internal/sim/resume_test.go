package sim

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Scenarios of locks that move. Most only set up a race, and the judge fails any overlap.

// kinds is a request of each kind. All conflict with a plain lock of "name".
var kinds = map[string]ipc.Request{
	"exclusive": {Name: "name"},
	"shared":    {Name: "name", Shared: true},
	"semaphore": {Name: "name", Limit: 2},
	"set":       {Name: "other", Also: []string{"name"}},
	"recorded":  {Name: "name", HoldOnFailure: true, Grace: time.Second, OncePer: time.Hour, Attempts: 1},
}

func (s scene) start(h int, kind jobKind, r ipc.Request) *job {
	return s.hosts[h].lockFrom(s.hosts[h], kind, r, forever)
}

func (s scene) takeAs(h int, kind jobKind, r ipc.Request) *job {
	s.t.Helper()
	j := s.start(h, kind, r)
	s.enters(j, prompt)
	return j
}

// roam takes "name" for a remote job, which can reach only some hosts.
func (s scene) roam(h int, reaches ...int) *job {
	s.t.Helper()
	j := s.takeAs(h, roamer, named("name"))
	s.confine(j, append(reaches, h)...)
	return j
}

func (s scene) confine(j *job, reaches ...int) {
	for i := range j.cutOff {
		j.cutOff[i] = true
	}
	for _, h := range reaches {
		j.cutOff[h] = false
	}
}

func (s scene) resumes(j *job) {
	s.t.Helper()
	s.must(s.runUntil(testLease, func() bool { return j.isCopy && j.connected && !j.client.Resuming() }) && !j.lost, j.String()+" resumes")
}

func (s scene) move(j *job, h int) {
	s.t.Helper()
	j.moveTo(s.hosts[h])
	s.resumes(j)
}

// step lets time pass until a condition is met, looking after every event.
func (s scene) step(met func() bool) {
	s.t.Helper()
	for end := s.now + 2*testLease; !met() && s.err == nil && s.events.due(end); {
		var e *event
		s.now, e = s.events.pop()
		s.dispatch(e)
	}
	s.must(met(), "the moment comes")
}

func TestAHolderOutlivesItsAgent(t *testing.T) {
	for name, r := range kinds {
		for _, size := range []int{1, 2, 3, 5} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				play(t, size, func(s scene) {
					holder := s.takeAs(A, resumer, r)
					token, next := holder.claim.Token, s.start(size-1, resumer, named("name"))
					for i := range 2 * size {
						s.hosts[i%size].crashFor(moment)
						s.runFor(testLease / 2)
					}
					s.runFor(failover)
					for _, h := range s.hosts {
						h.crashFor(moment)
					}
					s.keeps(holder)
					s.must(holder.claim.Token == token && !next.entered, "it has the same token, and the waiter waits")
					holder.finish(ipc.Done)
					s.enters(next, prompt)
				})
			})
		}
	}
}

func TestARemoteHolderLeavesASickMember(t *testing.T) {
	faults := map[string]func(s scene, j *job, h int){
		"crash":  func(s scene, _ *job, h int) { s.hosts[h].crash() },
		"freeze": func(s scene, _ *job, h int) { s.hosts[h].pause() },
		"cable":  func(s scene, _ *job, h int) { s.isolate(h) },
		"stop":   func(s scene, _ *job, h int) { s.drain(h, membership.Stop) },
		"no drain": func(s scene, _ *job, h int) {
			s.drain(h, membership.Stop)
			s.hosts[h].do(func(site *core.Site, now core.Now) { site.RevokeAll("it is stopping", now) })
		},
		"restart": func(s scene, _ *job, h int) { s.hosts[h].restart(testLease) },
		"cut off": func(s scene, j *job, h int) { j.cutFrom(s.hosts[h]) },
		"two crash": func(s scene, j *job, h int) {
			s.hosts[h].crash()
			s.resumes(j)
			j.host.crash()
		},
	}
	for faultName, fault := range faults {
		for kindName, r := range kinds {
			t.Run(faultName+", "+kindName, func(t *testing.T) {
				play(t, 5, func(s scene) {
					victim := pick(s.World, A, B, C, D, E)
					holder := s.takeAs(victim, roamer, r)
					next := s.start(victim, roamer, named("name"))
					fault(s, holder, victim)
					s.keeps(holder)
					holder.finish(ipc.Done)
					s.enters(next, prompt)
				})
			})
		}
	}
}

func TestAMoveBetweenLiveMembersLeavesNothingBehind(t *testing.T) {
	play(t, 3, func(s scene) {
		holder, next := s.roam(A), s.ask(C)
		s.move(holder, B)
		s.runFor(moment)
		holder.finish(ipc.Done)
		s.enters(next, moment)
	})
}

func TestAMemberThatStopsDoesNotWaitForRemoteHolders(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A, B)
		s.drain(A, membership.Stop)
		s.must(s.runUntil(time.Second, s.isOff(A)), "A has stopped")
		s.keeps(holder)
	})
}

func TestAMemberStopsThoughItsRemoteHolderHasNowhereElseToGo(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A)
		s.drain(A, membership.Stop)
		s.runFor(testLease)
		s.hosts[A].do(func(site *core.Site, now core.Now) { site.RevokeAll("it is stopping", now) })
		s.must(s.runUntil(failover, s.isOff(A)) && holder.lost, "A has stopped, and the holder is lost")
	})
}

// strand keeps a holder from every agent for most of the time that it has to resume. So
// its old lease ends well before the next, and before those of the members.
func (s scene) strand(j *job) {
	j.cutFrom(s.hosts...)
	s.runFor(testLease * 2 / 5)
}

// A and B stay in the old view, where only A's copy keeps B's waiter out.
func TestAnOldCopyIsKeptInAnOldView(t *testing.T) {
	play(t, 5, func(s scene) {
		holder := s.roam(A)
		s.ask(B)
		s.runFor(moment)
		s.strand(holder)
		s.cut(s.group(A, B), s.group(C, D, E), true, true)
		s.move(holder, C)
		s.keeps(holder)
	})
}

// C has voted for the view without A, and forgets that it was chosen. So A's lease goes on.
func TestAVoteForTheNextViewKeepsAnOldCopy(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A)
		s.ask(A)
		s.strand(holder)
		s.isolate(A)
		s.step(func() bool { return s.hosts[C].disk.Vote.Value != nil })
		s.hosts[C].diskFull = true
		voted := s.hosts[C].disk
		s.move(holder, B)
		s.runFor(moment)
		s.hosts[C].crash()
		s.hosts[C].disk = voted
		s.sever(C, B)
		s.cut(s.group(A), s.group(C), false, false)
		s.hosts[C].start()
		s.runFor(2 * testLease)
	})
}

// The new node's word reaches the old one before the view does.
func TestAMoveWaitsForItsView(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A)
		s.ask(A)
		s.isolate(A)
		s.move(holder, B)
		moved := core.Message{Peer: s.hosts[B].disk.ID, Epoch: s.judge.newest.Epoch}
		hold := holder.atAgent().Hold
		moved.Kind, moved.Behind = lock.Moved, 2
		moved.Data = string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, hold.Client), hold.Claim))
		s.hosts[A].do(func(site *core.Site, now core.Now) { site.Receive(&moved, now) })
		s.keeps(holder)
	})
}

func TestAClosedSocketIsNoReleaseAfterADetach(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A, B)
		s.ask(A)
		s.isolate(A)
		s.move(holder, B)
		s.keeps(holder)
	})
}

// The waiter has been granted the name by the algorithm, and only A's account bars it.
func TestASuspendedMemberKeepsAMovedCopyUntilTheNextView(t *testing.T) {
	play(t, 3, func(s scene) {
		victim := s.followers()[0]
		holder, other := s.roam(victim), s.another(victim)
		s.hosts[victim].update(func(m *membership.Machine, now clock.Time) { m.StepAside(true, now) })
		s.becomes(victim, membership.Suspended, time.Second)
		next := s.ask(other)
		s.runFor(moment)
		s.move(holder, s.another(other))
		s.runFor(testLease / 4)
		holder.finish(ipc.Done)
		s.enters(next, moment)
	})
}

func TestALateWordOfAnEarlierMoveFreesNoLaterCopy(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A)
		s.ask(C)
		holder.moveTo(s.hosts[B])
		s.step(func() bool { return !holder.client.Resuming() })
		s.net.lag[B][A] = 20 * time.Millisecond
		s.move(holder, A)
		s.keeps(holder)
	})
}

func TestAStaleReceiptDoesNotHideAWriter(t *testing.T) {
	play(t, 3, func(s scene) {
		reader := s.takeAs(A, roamer, kinds["shared"])
		receipt := ipc.Command{Op: ipc.OpResume, ID: 1, Request: reader.claim.Request, Receipt: ipc.Receipt{Cluster: 1}}
		reader.finish(ipc.Done)
		s.hold(B)
		late := &connection{job: reader, host: s.hosts[B], process: s.hosts[B].process}
		late.session = core.NewSession(late, core.Client{Version: ipc.Version})
		late.command(ipc.Command{Op: ipc.OpAttach, ID: 1, Attempt: 2})
		late.command(receipt)
		s.runFor(moment)
		s.hosts[C].lock(kinds["shared"], forever)
		s.runFor(testLease)
	})
}

func TestAWaiterGivesUpThePermissionOfTheNewHost(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A)
		s.ask(C)
		s.runFor(moment)
		s.net.lag[B][C] = 50 * time.Millisecond // so A hears of the move first, if that is not awaited
		s.move(holder, B)
		s.keeps(holder)
	})
}

func TestACopyIsBarredFromWhenItsNewHostDies(t *testing.T) {
	play(t, 3, func(s scene) {
		to := s.followers()[0]
		from := s.another(to)
		holder := s.roam(from)
		s.move(holder, to)
		s.confine(holder)
		s.runFor(moment)
		s.hosts[to].crash()
		s.enters(s.ask(from), failover)
	})
}

func TestACopyIsAnnouncedAgainOnANewLink(t *testing.T) {
	play(t, 3, func(s scene) {
		to := s.followers()[0]
		holder := s.roam(s.another(to))
		holder.moveTo(s.hosts[to])
		s.step(func() bool { return holder.atAgent().State == core.Adopting })
		s.resetLinks(to)
		s.keeps(holder)
	})
}

func TestASuspendedMemberConfirmsNothing(t *testing.T) {
	play(t, 3, func(s scene) {
		to := s.followers()[0]
		holder := s.roam(s.another(to))
		s.hosts[to].update(func(m *membership.Machine, now clock.Time) { m.StepAside(true, now) })
		s.becomes(to, membership.Suspended, time.Second)
		s.confine(holder, to)
		holder.moveTo(s.hosts[to])
		s.enters(s.ask(s.another(to)), 2*failover)
		s.must(holder.lost, "the holder is lost")
	})
}

func TestALateConfirmationIsNoUse(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.roam(A)
		s.confine(holder)
		next := s.ask(C)
		holder.moveTo(s.hosts[B])
		holder.toClient = s.now + 2*failover
		s.runFor(3 * failover)
		s.must(holder.lost && next.entered, "the holder is lost, and the next has entered")
	})
}

func TestABrokenLockCannotBeResumed(t *testing.T) {
	play(t, 3, func(s scene) {
		holder, next := s.roam(A, B), s.ask(C)
		holder.dead = true // it misses the news
		holder.breakLock()
		s.enters(next, failover+time.Second)
		s.must(holder.lost, "the holder is lost")
	})
}

func TestAReceiptIsNoUseInAnotherCluster(t *testing.T) {
	play(t, 1, func(s scene) {
		holder := s.takeAs(A, resumer, named("name"))
		h := s.hosts[A]
		h.crash()
		other := *h.disk.View
		other.Cluster++
		h.disk.View, s.judge.views = &other, map[uint64]*membership.View{}
		h.start()
		s.runFor(testLease / 3)
		s.must(holder.lost, "the holder is lost")
	})
}

func TestWaitersKeepTheirPlaces(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.takeAs(C, resumer, named("name"))
		var line []*job
		for _, h := range []int{A, B, A, C, A} {
			line = append(line, s.start(h, resumer, named("name")))
			s.runFor(moment)
		}
		s.hosts[A].crashFor(moment)
		s.runFor(2 * failover)
		for _, next := range line {
			holder.finish(ipc.Done)
			s.enters(next, moment)
			holder = next
		}
	})
}

func TestAWaiterForAnySlotIsNotTiedToOneThatMoved(t *testing.T) {
	play(t, 3, func(s scene) {
		mover, other := s.takeAs(A, roamer, kinds["semaphore"]), s.takeAs(A, tied, kinds["semaphore"])
		next := s.hosts[C].lock(kinds["semaphore"], forever)
		s.runFor(moment)
		s.move(mover, B)
		s.runFor(moment)
		other.finish(ipc.Done)
		s.enters(next, moment)
	})
}

func TestARemoteClientThatVanishesHoldsNobodyUpForLong(t *testing.T) {
	play(t, 3, func(s scene) {
		jobs := []*job{s.roam(A)}
		for range 5 {
			jobs = append(jobs, s.start(A, roamer, named("name")))
		}
		s.runFor(moment)
		for _, j := range jobs {
			j.cutFrom(s.hosts...)
		}
		s.enters(s.ask(B), failover+time.Second)
	})
}

func TestARestartHoldsBackOnlyTheNamesThatAreHeld(t *testing.T) {
	for victim := range 3 { // the coordinator too
		play(t, 3, func(s scene) {
			holder, old := s.takeAs(victim, resumer, named("name")), s.take(victim, named("old"))
			s.hosts[victim].restart(moment)
			s.runFor(testLease)
			s.must(!s.hosts[victim].restarting, "the agent waits for a holder that cannot resume")
			old.finish(ipc.Done)
			s.must(s.runUntil(time.Second, s.isOff(victim)), "the agent goes")
			s.take(s.another(victim), named("old"))
			s.keeps(holder)
		})
	}
}
