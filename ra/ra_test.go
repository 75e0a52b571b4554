package ra

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/lock"
)

func TestTheTextbookTie(t *testing.T) {
	c := newCluster(t, 3)
	first, second := c.ask(A, X), c.ask(B, X)
	c.settle()
	c.release(first)
	c.settle()
	c.wantHolders(second)

	want := `site 1 sends REQUEST(1) to site 2
site 1 sends REQUEST(1) to site 3
site 2 sends REQUEST(1) to site 1
site 2 sends REQUEST(1) to site 3
site 2 sends REPLY(1) to site 1
site 3 sends REPLY(1) to site 1
site 3 sends REPLY(1) to site 2
site 1 enters
site 1 is done
site 1 sends REPLY(1) to site 2
site 2 enters`
	if got := strings.Join(c.story, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestLockingAgainCostsNoMessage(t *testing.T) {
	c := newCluster(t, 3)
	c.release(c.hold(A, X))
	c.wantHolders(c.ask(A, X))
	if len(c.inFlight) != 0 {
		t.Errorf("sent %v", c.inFlight)
	}
}

func TestARequestRaisesTheSequence(t *testing.T) {
	c := newCluster(t, 2)
	b := c.ask(B, X)
	c.deliver(B, A, lock.Request)
	a := c.ask(A, X)
	c.deliver(A, B, lock.Request) // overtakes A's REPLY
	c.wantTurns(b, a)
}

func TestEveryWaiterDefersNotJustTheHead(t *testing.T) {
	c := newCluster(t, 2)
	reader, writer := c.ask(A, S), c.ask(A, X)
	later := c.acquire(B, &lock.Waiter{Mode: S}, 3)
	c.deliver(B, A, lock.Request)
	c.wantTurns(reader, writer, later)
}

func TestAReplyGivesUpThePermission(t *testing.T) {
	for _, mode := range []lock.Mode{X, S} {
		c := newCluster(t, 2)
		holder, b := c.hold(A, X), c.ask(B, mode)
		c.settle()
		c.release(holder)
		c.wantTurns(b, c.ask(A, X))
	}
}

func TestAStaleRequestCostsAPermissionThatIsAskedForAgain(t *testing.T) {
	c := newCluster(t, 2)
	c.release(c.ask(A, X))
	stale := c.take(A, B, lock.Request)
	holder, next := c.hold(B, X), c.ask(B, X)
	c.receive(stale)
	c.wantTurns(holder, next)
}

func TestAReplyNamesItsRequest(t *testing.T) {
	c := newCluster(t, 2)
	cancelled := c.ask(A, X)
	c.deliver(A, B, lock.Request)
	late := c.take(B, A, lock.Reply)
	c.release(cancelled)
	b := c.hold(B, X)
	a := c.ask(A, X)
	c.receive(late)
	c.wantTurns(b, a)
}

func TestCancellingAnswersThoseDeferred(t *testing.T) {
	c := newCluster(t, 2)
	a, b := c.ask(A, X), c.ask(B, X)
	c.deliver(B, A, lock.Request)
	c.release(a)
	c.wantTurns(b)
}

func TestReplyingToAReaderCreatesNoPermission(t *testing.T) {
	c := newCluster(t, 2)
	// After a new view, B has no permissions, and A still holds.
	holder := &lock.Waiter{Name: "name", Owner: A, Held: true, Seq: 1}
	queued := &lock.Waiter{Name: "name", Owner: A, Mode: S, Seq: 2}
	c.waiters = append(c.waiters, holder, queued)
	c.sites[A] = New(lock.Group{Self: A, Peers: lock.FirstPeers(2), MaxCounter: 9}, c.waiters, c.outs[A])
	c.sites[A].Allow(true)
	c.collect(A)
	reader := c.ask(B, S)
	c.settle()
	c.wantHolders(holder)
	c.release(holder)
	c.settle()
	c.wantHolders(queued, reader)
}

func TestAWaitingWriterHoldsBackLaterReaders(t *testing.T) {
	c := newCluster(t, 2)
	reader, writer := c.hold(A, S), c.ask(B, X)
	c.settle()
	c.wantTurns(reader, writer, c.ask(A, S))
}

func TestAWriterThatGaveUpHoldsBackNobody(t *testing.T) {
	c := newCluster(t, 2)
	reader, writer := c.hold(A, S), c.ask(B, X)
	c.settle()
	c.release(writer)
	later := c.ask(A, S)
	c.settle()
	c.wantHolders(reader, later)
}

func TestOfSimultaneousTriesOneWins(t *testing.T) {
	c := newCluster(t, 3)
	a, b, local := c.try(A, X), c.try(B, X), c.try(A, X)
	c.settle()
	c.wantHolders(a)
	c.wantDenied(local, b)
}

func TestATryWaitsBehindAnEarlierTryThatFails(t *testing.T) {
	c := newCluster(t, 3)
	holder, b := c.hold(A, X), c.try(B, X)
	c.deliver(B, A, lock.Request)
	busy := c.take(A, B, lock.Busy)
	c.settle()
	c.release(holder)
	winner := c.try(C, X)
	c.settle()
	c.receive(busy)
	c.settle()
	c.wantHolders(winner)
	c.wantDenied(b)
}

func TestABusyNamesItsRequest(t *testing.T) {
	c := newCluster(t, 2)
	holder, cancelled := c.hold(A, X), c.try(B, X)
	c.deliver(B, A, lock.Request)
	c.release(cancelled)
	c.release(holder)
	c.wantTurns(c.try(B, X))
	c.wantDenied()
}

func TestASharedTryBehindAReaderFailsOnlyForAWriter(t *testing.T) {
	c := newCluster(t, 2)
	reader, try := c.ask(A, S), c.try(A, S)
	c.settle()
	c.wantHolders(reader, try)

	c = newCluster(t, 2)
	writer, reader := c.hold(B, X), c.ask(A, S)
	c.settle()
	try = c.try(A, S)
	c.deliver(A, B, lock.Request)
	next := c.ask(B, X)
	c.release(writer) // before A has asked again: the reader has kept its place
	c.wantTurns(reader, next)
	c.wantDenied(try)
}

func TestGrantsWaitAtTheEndOfTheCounter(t *testing.T) {
	c := newLimitedCluster(t, 2, 2)
	c.release(c.hold(A, X))
	c.release(c.hold(B, X))
	c.ask(A, X)
	c.settle()
	c.wantHolders()
}

func TestAReconnectionRepeatsUnansweredRequests(t *testing.T) {
	c := newCluster(t, 2)
	a := c.ask(A, X)
	c.deliver(A, B, lock.Request)
	c.take(B, A, lock.Reply)
	c.sites[A].Reconnected(B)
	c.collect(A)
	c.wantTurns(a)
}

func TestTheWallClockLinesUpWaitersAcrossSites(t *testing.T) {
	c := newCluster(t, 2)
	holder := c.hold(B, X)
	queued, later := c.acquire(B, &lock.Waiter{}, 100), c.acquire(A, &lock.Waiter{}, 200)
	c.wantTurns(holder, queued, later)
}

func TestATightLoopAsksARivalAFewTimesMore(t *testing.T) {
	for pause, asks := range map[uint64]int{10: courtesies, 5000: 0} {
		c, now := newCluster(t, 2), uint64(1e6)
		lockAgain := func() *lock.Waiter { now += pause; return c.acquire(A, &lock.Waiter{}, now) }
		first := lockAgain()
		c.settle()
		c.wantTurns(first, c.ask(B, X))
		c.wantTurns(lockAgain())
		for i := range 2 * courtesies {
			w := lockAgain()
			if w.Held != (i >= asks) {
				t.Errorf("%d µs apart, lock %d: held at once is %v", pause, i, w.Held)
			}
			c.wantTurns(w)
		}
	}
}

func TestNobodyEntersWhileTheDoorIsShut(t *testing.T) {
	c := newCluster(t, 2)
	c.sites[A].Allow(false)
	a := c.ask(A, X)
	c.settle()
	c.wantHolders()
	c.sites[A].Allow(true)
	c.collect(A)
	c.wantHolders(a)
}

func TestIdleNamesAreForgottenButNotTheirTokens(t *testing.T) {
	var out lock.Output
	site := New(lock.Group{Peers: lock.FirstPeers(2), MaxCounter: lock.MaxCounter}, nil, &out)
	site.Allow(true)
	for i := range 3 * maxIdle {
		w := &lock.Waiter{Name: strconv.Itoa(i % (2 * maxIdle))}
		site.Acquire(w, 0)
		site.Receive(B, lock.Message{Kind: lock.Reply, Name: w.Name, Seq: w.Seq})
		if !w.Held || w.Counter != uint32(i+1) {
			t.Fatalf("lock %d: %+v", i, w)
		}
		site.Release(w)
	}
	if kept := len(site.(*machine).names.entries); kept != maxIdle {
		t.Errorf("%d names are remembered, not %d", kept, maxIdle)
	}
}
