package sim

import (
	"os"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// Each scenario is a race that breaks a promise if one rule is left out. The
// judge watches all of them; the tests add what should happen.

const (
	testLease = 3 * time.Second
	failover  = testLease * 12 / 10
	forever   = time.Hour
	moment    = 100 * time.Millisecond
)

const (
	A = iota
	B
	C
	D
	E
	F
	G
)

type scene struct {
	*World
	t *testing.T
}

// play runs a scenario with both algorithms and several seeds, on a settled
// cluster without relays. A's clock is slow and the others' are fast.
func play(t *testing.T, hosts int, script func(s scene)) {
	t.Helper()
	for _, algorithm := range []string{"ra", "central"} {
		for seed := range uint64(8) {
			config := Config{Seed: seed, Hosts: hosts, Lease: testLease, Algorithm: algorithm, Rates: []int64{slowClock}}
			for range maxHosts {
				config.Rates = append(config.Rates, fastClock)
			}
			if *trace {
				config.Trace = os.Stdout
			}
			s := scene{New(config), t}
			s.net.relays = false
			s.runFor(2*testLease + s.upTo(testLease))
			script(s)
			s.must(true, "")
		}
	}
}

func (s scene) must(ok bool, what string) {
	s.t.Helper()
	if s.err != nil {
		s.t.Fatalf("%s: %v", s.config.Algorithm, s.err)
	} else if !ok {
		s.t.Fatalf("%s, seed %d, at %v: want that %s", s.config.Algorithm, s.config.Seed, s.now, what)
	}
}

func (s scene) group(indexes ...int) (hosts []*host) {
	for _, i := range indexes {
		hosts = append(hosts, s.hosts[i])
	}
	return hosts
}

func (s scene) sever(a int, others ...int) { s.cut(s.group(a), s.group(others...), true, true) }
func (s scene) isolate(a int)              { s.cut(s.group(a), s.hosts, true, true) }
func (s scene) mend()                      { s.cut(s.hosts, s.hosts, false, false) }
func (s scene) ask(h int) *job             { return s.hosts[h].lock(ipc.Request{Name: "name"}, forever) }

func (s scene) hold(h int) *job {
	s.t.Helper()
	j := s.ask(h)
	s.enters(j, moment)
	return j
}

func (s scene) enters(j *job, within time.Duration) {
	s.t.Helper()
	s.must(s.runUntil(within, func() bool { return j.entered }), j.String()+" enters within "+within.String())
}

func (s scene) keeps(j *job) {
	s.t.Helper()
	s.runFor(3 * testLease)
	s.must(!j.lost, j.String()+" is kept")
}

func (s scene) restart(h int) { s.hosts[h].crash(); s.hosts[h].start() }

func (s scene) drain(h int, wish membership.Wish) {
	s.hosts[h].do(func(site *core.Site, now core.Now) { site.Drain(wish, now) })
}

func (s scene) newView(h int) { s.hosts[h].update((*membership.Machine).NeedView) }

// when runs a fault the first time that a host sends a kind of message.
func (s scene) when(kind membership.Kind, fault func(from *host)) {
	s.onSend = func(from *host, e *membership.Envelope) {
		if e.Kind == kind {
			s.onSend = nil
			s.after(0, func() { fault(from) })
		}
	}
}

func TestAnIsolatedHolderStopsBeforeTheNextEnters(t *testing.T) {
	play(t, 3, func(s scene) {
		holder, next := s.hold(A), s.ask(B)
		s.isolate(A)
		s.enters(next, failover)
		s.must(holder.done, "the holder has stopped")
	})
}

func TestAMinorityGrantsNothing(t *testing.T) {
	play(t, 5, func(s scene) {
		s.cut(s.group(A, B), s.group(C, D, E), true, true)
		s.runFor(testLease * 11 / 10)
		minority, try := s.ask(A), s.hosts[B].lock(ipc.Request{Name: "name", Try: true}, 0)
		majority := s.ask(C)
		s.enters(majority, testLease)
		s.runFor(3 * testLease)
		s.must(!minority.entered && try.refusal == ipc.Unavailable, "the minority waits, and its try is unavailable")
		s.mend()
		majority.finish(ipc.Done)
		s.enters(minority, time.Second)
	})
}

func TestOneMemberCannotEvictAnother(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(B)
		s.sever(A, B)
		s.keeps(holder)
		s.newView(A)
		s.keeps(holder)
	})
}

func TestARelayKeepsLocksFlowing(t *testing.T) {
	play(t, 3, func(s scene) {
		s.net.relays = true
		epoch := s.judge.newest.Epoch
		s.sever(A, B)
		s.enters(s.ask(B), time.Second)
		s.must(s.judge.newest.Epoch == epoch, "nobody is taken down")
	})
}

func TestALeaseCountsFromTheHeartbeatsSending(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.net.lag[B][A], s.net.lag[C][A] = time.Second, time.Second
		s.runFor(testLease)
		s.cut(s.group(A), s.hosts, true, false)
		s.enters(s.ask(B), failover)
	})
}

func TestAClientCountsFromItsQuestion(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.hosts[A].toClients = s.now + testLease/2 // the next answer is read late
		s.runFor(testLease / 10)
		s.isolate(A)
		s.enters(s.ask(B), failover)
	})
}

func TestStartingUpCountsAsAcknowledging(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.sever(A, C)
		s.runFor(failover)
		s.isolate(A)
		s.restart(B)
		s.enters(s.ask(C), failover)
	})
}

func TestJoiningCountsAsAcknowledging(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.sever(A, C)
		s.runFor(failover)
		s.addHost().start()
		s.addHost().start()
		s.runUntil(testLease, func() bool { return len(s.judge.newest.Members) == 5 })
		s.isolate(A)
		s.enters(s.ask(C), failover+time.Second)
	})
}

func TestARemovalCountsAsAcknowledging(t *testing.T) {
	play(t, 5, func(s scene) {
		s.hold(A)
		s.sever(A, D, E)
		s.runFor(failover)
		s.drain(B, membership.Leave)
		s.drain(C, membership.Leave)
		s.after(failover, func() { s.hosts[C].do((*core.Site).CancelDrain) }) // as a leave that is not agreed in time
		s.enters(s.ask(D), 2*failover)
	})
}

func TestOtherViewsLeaveTheTimersRunning(t *testing.T) {
	play(t, 5, func(s scene) {
		s.hold(E)
		next := s.ask(A)
		s.hosts[E].crash()
		s.after(testLease*9/10, func() { s.drain(D, membership.Stop) })
		s.enters(next, failover)
	})
}

func TestAViewChangesOneMember(t *testing.T) {
	play(t, 7, func(s scene) {
		s.drain(F, membership.Leave)
		s.drain(G, membership.Leave)
		s.addHost().start()
		s.addHost().start()
		s.runFor(testLease)
		s.changedOneAtATime()
		s.must(s.hosts[F].retired && s.hosts[G].retired && s.judge.newest.Active().Len() == 7, "two leave and two join")
	})
}

func TestSuspicionAloneWithdrawsNothing(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(A)
		for range 2 * testLease / moment {
			for _, h := range s.group(B, C) {
				h.update(func(m *membership.Machine, now clock.Time) { m.Suspect(s.hosts[A].disk.ID, now) })
			}
			s.runFor(moment)
		}
		s.keeps(holder)
	})
}

func TestANodeThatSendsButCannotHearIsEvicted(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.cut(s.group(A), s.hosts, false, true)
		s.enters(s.ask(B), failover)
	})
}

func TestAQuickRestartCostsOthersNoLease(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(A)
		s.hosts[C].crash()
		s.runFor(failover)
		s.restart(B)
		s.keeps(holder)
	})
}

func TestALeaseRunsAcrossViews(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(A)
		s.hosts[C].crash()
		s.runFor(failover)
		s.addHost().start()
		s.keeps(holder)
		s.must(s.judge.newest.Active().Len() == 3, "the newcomer joins")
	})
}

func TestAProcessDoesNotConsentForAnEarlierOne(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.restart(A)
		s.enters(s.ask(A), failover+time.Second)
	})
}

func TestATrySitsOutAPeersRestart(t *testing.T) {
	play(t, 2, func(s scene) {
		s.restart(A)
		s.runFor(testLease / 2)
		waiter := s.hosts[B].lock(ipc.Request{Name: "name"}, 0)
		try := s.hosts[B].lock(ipc.Request{Name: "name", Try: true}, 0)
		s.runFor(moment)
		s.must(try.refusal != ipc.Busy || waiter.entered, "a lock that nobody can get is not called busy")
		s.must(s.runUntil(failover, func() bool { return try.done }) && try.refusal != ipc.Unavailable, "the try is decided afterwards")
	})
}

func TestAChosenViewOutlivesItsProposerAndARestart(t *testing.T) {
	play(t, 3, func(s scene) {
		s.when(membership.Announce, func(proposer *host) {
			s.isolate(proposer.index)
			for _, h := range s.hosts {
				if h != proposer {
					s.restart(h.index)
				}
			}
		})
		s.newView(A)
		s.runFor(2 * testLease)
		s.mend()
		s.enters(s.ask(B), failover)
	})
}

func TestOthersFinishAStalledVote(t *testing.T) {
	play(t, 3, func(s scene) {
		epoch := s.judge.newest.Epoch
		s.when(membership.Accepted, func(*host) { s.hosts[A].crash() })
		s.newView(A)
		s.runFor(testLease * 2 / 3)
		s.must(s.judge.newest.Epoch > epoch, "the view is chosen before the proposer is evicted")
	})
}

func TestAnAcceptedProposalEndsInAViewThoughItsProposerForgetsIt(t *testing.T) {
	play(t, 3, func(s scene) {
		next := *s.judge.newest
		next.Epoch++
		accept := &membership.Message{Kind: membership.Accept, Epoch: next.Epoch - 1, Ballot: membership.Ballot{Round: 1, Proposer: 3}, View: &next}
		s.hosts[B].update(func(m *membership.Machine, now clock.Time) { m.Receive(3, accept, now) })
		s.runFor(time.Second)
		s.must(s.judge.newest.Epoch == next.Epoch, "a view is chosen")
	})
}

func TestAWithdrawalEndsInAView(t *testing.T) {
	play(t, 3, func(s scene) {
		// B alone withdraws from A, at the word of a proposer that then dies.
		holder := s.hold(A)
		s.sever(A, B)
		s.runFor(failover)
		prepare := &membership.Message{Kind: membership.Prepare, Epoch: s.judge.newest.Epoch, Ballot: membership.Ballot{Round: 1, Proposer: 3}}
		prepare.Incarnations.Add(A)
		s.hosts[B].update(func(m *membership.Machine, now clock.Time) { m.Receive(3, prepare, now) })
		s.runFor(moment)
		s.must(s.hosts[B].disk.Vote.Withdrawn.Has(A), "B has withdrawn")
		s.mend()
		s.runFor(time.Second)
		s.hosts[C].crash()
		s.keeps(holder)
	})
}

func TestALeaverKeepsAnswering(t *testing.T) {
	play(t, 2, func(s scene) {
		s.when(membership.Announce, func(*host) {
			s.sever(A, B)
			s.after(moment, s.mend)
		})
		s.drain(A, membership.Leave)
		s.runFor(time.Second)
		s.must(s.hosts[A].retired, "A has left")
		s.hold(B)
	})
}

func TestAJoinCountsOnlyInItsEpoch(t *testing.T) {
	play(t, 1, func(s scene) {
		var wish membership.Message
		s.onSend = func(from *host, e *membership.Envelope) {
			if _, member := from.site.Members.Self(); !member && e.Kind == membership.Heartbeat && e.Report.Wish == membership.Serve {
				wish = e.Message
			}
		}
		s.addHost().start()
		s.runFor(time.Second)
		s.drain(B, membership.Leave)
		s.runFor(time.Second)
		s.hosts[A].update(func(m *membership.Machine, now clock.Time) { m.Receive(2, &wish, now) })
		s.runFor(time.Second)
		s.must(wish.Stored != 0 && len(s.judge.newest.Members) == 1, "a delayed request does not bring B back")
	})
}

func TestAShorterLeaseWaitsOutTheLongerOne(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.isolate(A)
		s.hosts[B].update(func(m *membership.Machine, now clock.Time) { m.SetOrder(&membership.Order{Lease: time.Second}, now) })
		s.runFor(moment)
		s.restart(B)
		s.restart(C)
		s.enters(s.ask(B), failover)
		s.runFor(failover)
		s.must(s.judge.newest.LongestLease() == time.Second, "the longer lease is forgotten")
	})
}

func TestALongerLeaseIsNotGivenUntilItIsOnDisk(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.when(membership.Announce, func(*host) { s.hosts[B].diskFull, s.hosts[C].diskFull = true, true })
		s.hosts[A].update(func(m *membership.Machine, now clock.Time) { m.SetOrder(&membership.Order{Lease: 3 * testLease}, now) })
		s.runFor(moment)
		s.isolate(A)
		s.hosts[B].diskFull, s.hosts[C].diskFull = false, false
		s.restart(B)
		s.restart(C)
		s.enters(s.ask(B), 4*failover)
	})
}

func TestAFullDiskCastsNoVoteAndCostsNoLock(t *testing.T) {
	play(t, 3, func(s scene) {
		holder, epoch := s.hold(B), s.judge.newest.Epoch
		s.hosts[B].diskFull, s.hosts[C].diskFull = true, true
		s.newView(A)
		s.keeps(holder)
		s.must(s.judge.newest.Epoch == epoch, "no view is chosen")
		s.hosts[C].diskFull = false
		s.keeps(holder)
		s.must(s.judge.newest.Epoch > epoch, "two disks are enough")
	})
}

func TestHoldersSurviveAnOutage(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(B)
		s.cut(s.hosts, s.hosts, true, true)
		s.runFor(s.judge.newest.Timing().Outage() * 1000 / fastClock)
		s.mend()
		s.keeps(holder)
	})
}

func TestStoppingWaitsForHoldersAndNotForALease(t *testing.T) {
	play(t, 3, func(s scene) {
		holder, next := s.hold(A), s.ask(B)
		s.drain(A, membership.Stop)
		s.keeps(holder)
		holder.finish(ipc.Done)
		s.enters(next, moment)
		s.runFor(moment)
		s.must(s.hosts[A].site == nil, "A has stopped")
		s.enters(s.hosts[C].lock(ipc.Request{Name: "other"}, 0), moment)
	})
}

func TestABrokenLockIsFreedOnceItsHolderMustHaveStopped(t *testing.T) {
	play(t, 3, func(s scene) {
		holder, next := s.hold(A), s.ask(B)
		s.hosts[A].toClients = s.now + 2*testLease // the client hears nothing
		holder.breakLock()
		s.hosts[A].toAgent = s.now + 2*testLease
		s.enters(next, failover)
	})
}

func TestABrokenProgramKeepsItsLockUntilItIsGoneOrItsAgentIs(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hosts[A].lock(ipc.Request{Name: "name", Program: "job"}, forever)
		s.enters(holder, moment)
		next := s.ask(B)
		holder.breakLock()
		s.runFor(time.Millisecond)
		holder.process = -1 // its release never comes
		s.runFor(3 * testLease)
		s.must(holder.lost && !next.entered, "the holder is told, and the next waits")
		s.isolate(A)
		s.runFor(failover)
		s.mend()
		next.finish(ipc.Done)
		s.enters(s.ask(C), time.Second)
	})
}

func TestADeadHolderIsNotBusy(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(C)
		s.hosts[C].crash()
		s.runFor(testLease / 2)
		s.enters(s.hosts[A].lock(ipc.Request{Name: "name", Try: true}, 0), failover)
	})
}

func TestASemaphoreWaiterStartsOverWithItsRun(t *testing.T) {
	play(t, 3, func(s scene) {
		one := ipc.Request{Name: "name", Limit: 1}
		holder := s.hosts[B].lock(one, forever)
		s.enters(holder, moment)
		waiter := s.hosts[A].lock(one, forever) // it has the name, shared, and waits for the slot
		s.runFor(moment)
		s.isolate(A)
		holder.finish(ipc.Done)
		writer := s.ask(C)
		s.enters(writer, failover)
		s.mend()
		s.keeps(writer)
		writer.finish(ipc.Done)
		s.enters(waiter, time.Second)
	})
}

func TestAViewKeepsWaitersInOrder(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hold(A)
		first := s.ask(C)
		s.runFor(moment)
		s.ask(B)
		s.newView(A)
		s.runFor(moment)
		holder.finish(ipc.Done)
		s.enters(first, moment)
	})
}

func TestRecoveryWaitsOutEarlierLeases(t *testing.T) {
	play(t, 3, func(s scene) {
		s.hold(A)
		s.hosts[A].crash()
		s.hosts[C].crash()
		s.runFor(s.judge.newest.Timing().Silence())
		s.hosts[B].update(func(m *membership.Machine, now clock.Time) { s.must(m.Recover(0, now) == nil, "it recovers") })
		next := s.ask(B)
		s.enters(next, failover)
		s.hosts[A].start()
		s.keeps(next)
		s.must(s.judge.newest.Active().Len() == 2, "an old member that returns joins again")
	})
}
