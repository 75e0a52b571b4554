package ledger

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

const (
	run      = "\x01run"
	otherRun = "\x01other"
	grace    = 30 * time.Second
	// graceWait is for how long a grace keeps others out, once it has begun.
	graceWait = (testLease + grace) * 11 / 10
)

var today = Period{Name: "x", Length: 24 * time.Hour, Number: 7}

func (r Request) slot(n int) Request {
	return r.with(func(r *Request) { r.Mode, r.Limit, r.Slot, r.Token = lock.Shared, 3, n, uint64(10+n) })
}

func (r Request) by(identity string) Request {
	return r.with(func(r *Request) { r.Identity = identity })
}

func (r Request) onFailure() Request { return r.with(func(r *Request) { r.OnFailure = true }) }

func (r Request) once(attempts int) Request {
	return r.with(func(r *Request) { r.Period, r.Attempts = today, attempts })
}

// servedBy gives a request a grace, and the lessee of a host that has started once.
func (r Request) servedBy(host int) Request {
	r.Grace, r.Lessee = grace, membership.Lessee{ID: membership.ID(host + 1), Incarnation: membership.Incarnation{Start: 1}}
	return r
}

func finish(owner string, outcome Outcome) Request {
	return request(Finish, owner).with(func(r *Request) { r.Outcome = outcome })
}

// wantHeldFor checks when x comes free.
func (c *cluster) wantHeldFor(d time.Duration) {
	c.Helper()
	c.pass(d - time.Second)
	c.wantDoor(Held, A)
	c.pass(2 * time.Second)
	c.wantDoor(Clear, A)
}

func TestAnOwnerThatAsksTwiceAtOnceGetsOneSlot(t *testing.T) {
	c := newCluster(t, 3)
	first, second := c.submit(B, request(Write, "o").slot(0)), c.submit(C, request(Write, "o").slot(1))
	c.settle()
	a, b := c.wantAnswer(first, Done), c.wantAnswer(second, Done)
	c.must(a.Slot == b.Slot && a.Token == b.Token && slices.Equal(c.hosts[A].Slots("x"), []int{a.Slot}), "there is one record")
	c.must(c.hosts[A].SlotDoor("x", a.Slot, "") == Held && c.hosts[A].SlotDoor("x", a.Slot, "o") == Clear, "it keeps others out of its slot")
	c.must(c.hosts[A].SlotDoor("x", 2, "") == Clear && c.hosts[A].Door("x", lock.Shared, "") == Clear, "it lets others have theirs")
	c.wantDoor(Held, A)
	c.do(A, request(Retake, "o"), Mismatch)
}

func TestARenewalNeedsAFirmRecord(t *testing.T) {
	c := newCluster(t, 3)
	c.submit(A, request(Write, "o"))
	renewal := c.submit(A, request(Renew, "o"))
	c.chooseView(A, B, C)
	c.install(A, B, C)
	c.settle()
	c.wantAnswer(renewal, None)
}

func TestARenewalNeverBringsTheEndNearer(t *testing.T) {
	c := newCluster(t, 1)
	c.do(A, request(Write, "o").ttl(time.Minute), Done)
	c.pass(50 * time.Second)
	c.must(c.do(A, request(Renew, "o"), Done).Left == time.Minute, "its time starts again")
	c.do(A, request(Renew, "o").ttl(time.Hour), Done)
	c.must(c.do(A, request(Renew, "o").ttl(time.Minute), Done).Left == time.Hour, "the hour stands")
	c.wantHeldFor(time.Hour)
	c.do(A, request(Renew, "o"), None)

	c.do(A, request(Write, "o").ttl(time.Minute), Done)
	c.must(c.do(A, request(Retake, "o"), Done).Left == 0, "an acquire with no time to live has no end")
	c.must(c.do(A, request(Renew, "o").ttl(time.Minute), Done).Left == 0, "nor does a renewal give it one")
}

func TestAReleaseEndsOnlyItsRevision(t *testing.T) {
	c := newCluster(t, 1)
	first := c.do(A, request(Write, "o"), Done)
	c.do(A, request(Retake, "o"), Done)
	present := c.do(A, request(End, "o").at(first), Stale)
	c.wantDoor(Held, A)
	c.do(A, request(End, "o").at(present), Done)
	c.do(A, request(End, "o").at(present), None)
}

func TestASetIsOneHold(t *testing.T) {
	c := newCluster(t, 1)
	c.do(A, request(Write, "o").names("w", "x"), Done)
	c.do(A, request(Write, "o").names("v", "x"), Mismatch)
	c.do(A, request(Retake, "o").names("w"), Done)
	c.do(A, request(End, "o").names("w").at(c.do(A, request(Renew, "o"), Done)), Done)
	c.wantDoor(Clear, A)
}

func TestAHoldBelongsToItsMaker(t *testing.T) {
	c := newCluster(t, 1)
	held := c.do(A, request(Write, "o").by("key:ci/ann"), Done)
	for _, op := range []Op{Write, Retake, Renew, End} {
		c.do(A, request(op, "o").at(held).by("key:ci/bob"), Denied)
	}
	c.do(A, request(Renew, "o").by("key:c"), Denied)
	held = c.do(A, request(Renew, "o").by("key:ci"), Done)
	c.do(A, request(End, "o").at(held).with(func(r *Request) { r.Admin = true }), Done)
}

func TestAnOutcomeEndsTheReasonsThatItShould(t *testing.T) {
	const forever = -1
	all := request(Write, run).ttl(10 * time.Second).onFailure().servedBy(A)
	for _, test := range []struct {
		write   Request
		outcome Outcome
		held    time.Duration
	}{
		{all, Succeeded, 10 * time.Second},
		{all, Failed, forever},
		{all, Lost, forever},
		{all, Unused, 0},
		{request(Write, run).onFailure(), Succeeded, 0},
		{request(Write, run).servedBy(A), Failed, 0},
		{request(Write, run).servedBy(A), Lost, graceWait},
		{request(Write, run).ttl(time.Hour).servedBy(A), Lost, time.Hour},
	} {
		c := newCluster(t, 1)
		c.do(A, test.write, Done)
		for range 2 {
			c.do(A, finish(run, test.outcome), Done)
		}
		switch test.held {
		case 0:
			c.wantDoor(Clear, A)
		case forever:
			c.pass(time.Hour)
			c.do(A, request(End, run).at(c.do(A, request(End, run), Stale)), Done)
			c.wantDoor(Clear, A)
		default:
			c.wantHeldFor(test.held)
		}
	}
}

func TestAGraceBeginsWhenItsLesseeGoesDown(t *testing.T) {
	c := newCluster(t, 3)
	c.do(C, request(Write, run).servedBy(C), Done)
	c.chooseView(A, B, C).Members[C].State = membership.Suspended
	c.install(A, B, C)
	c.pass(time.Hour)
	c.activate(A, B)
	c.wantHeldFor(graceWait)
}

func TestABrokenRunKeepsItsGraceUntilItsNodeHasRevokedIt(t *testing.T) {
	c := newCluster(t, 1)
	c.do(A, request(End, run).at(c.do(A, request(Write, run).ttl(time.Hour).onFailure().servedBy(A), Done)), Done)
	c.pass(time.Hour)
	c.do(A, request(Adopt, run).attempt(1).servedBy(A), None)
	c.do(A, finish(run, Lost), Done)
	c.wantHeldFor(graceWait)
}

func TestAGraceFollowsItsLatestAttempt(t *testing.T) {
	c := newCluster(t, 3)
	c.do(C, request(Write, run).attempt(1).servedBy(C), Done)
	c.activate(A, B)
	c.do(B, request(Adopt, run).attempt(3).servedBy(B), Done)
	c.do(A, request(Adopt, run).attempt(2).servedBy(A), Stale)
	c.do(A, request(Write, run).attempt(2).servedBy(A), Stale)
	c.do(A, finish(run, Unused).attempt(2), Done)
	c.do(A, finish(run, Lost).attempt(2), Done)
	c.do(A, finish(run, Lost).attempt(4), Done)
	c.pass(time.Hour)
	c.do(A, request(Adopt, run).attempt(5).servedBy(C), Done) // whose lessee is gone already
	c.wantHeldFor(graceWait)
	c.do(B, request(Adopt, run).attempt(6).servedBy(B), None)
}

func TestARunThatWritesAgainGetsWhatItAsksFor(t *testing.T) {
	c := newCluster(t, 1)
	c.do(A, request(Write, run).slot(0).onFailure(), Done)
	answer := c.do(A, request(Write, run).slot(1).onFailure(), Done)
	c.must(answer.Slot == 1 && slices.Equal(c.hosts[A].Slots("x"), []int{1}), "it has the new slot alone")
}

func TestARepeatDoesNotUndoALaterRequestOfItsRun(t *testing.T) {
	c := newCluster(t, 3)
	c.do(B, request(Write, run).onFailure(), Done)
	c.submit(B, finish(run, Unused))
	write := c.submit(B, request(Write, run).onFailure())
	c.stepUntil(func() bool { return c.hosts[A].table.held == 0 })
	c.reset(A, B)
	c.settle()
	c.wantAnswer(write, Done)
	c.wantDoor(Held, A, B, C)
}

func TestAPeriodHasOnlyItsAttempts(t *testing.T) {
	c := newCluster(t, 3)
	for range 2 {
		c.must(c.do(B, request(Write, run).once(2), Done).Starts == 1, "a repeat is not counted")
	}
	c.wantDoor(Clear, A)
	c.do(B, finish(run, Failed).once(2), Done)
	c.do(C, request(Write, otherRun).once(2), Done)
	c.do(A, request(Write, "\x01third").once(2).onFailure(), Exhausted)
	c.wantDoor(Clear, A)

	for range 2 {
		c.do(C, finish(otherRun, Unused).once(2), Done)
	}
	c.must(c.hosts[A].Mark(today).Starts == 1, "an unused start is taken back once")
	c.do(A, request(Write, "\x01third").once(2), Done)
	c.do(A, finish("\x01third", Succeeded).once(2), Done)
	c.do(A, finish("\x01third", Unused).once(2), Done)
	c.do(C, request(Write, otherRun).once(5), PeriodDone)
	c.do(C, request(Write, otherRun).once(1).with(func(r *Request) { r.Period.Number++ }), Done)

	c.pass(95 * time.Hour)
	c.must(c.hosts[A].Mark(today) != nil, "the mark lasts")
	c.pass(2 * time.Hour)
	c.must(c.hosts[A].Status().Marks == 0, "old marks expire")
}

func TestAStartIsCountedOnlyWithItsRecord(t *testing.T) {
	c := newCluster(t, 3)
	c.submit(A, request(Write, run).once(1).onFailure())
	c.activateAll()
	c.must(c.hosts[A].Mark(today) == nil, "a write that was cut short has used up nothing")

	first, second := c.submit(B, request(Write, run).once(1).slot(0).onFailure()), c.submit(B, request(Write, otherRun).once(1).slot(1).onFailure())
	c.settle()
	c.wantAnswer(first, Done)
	c.wantAnswer(second, Exhausted)
	c.must(slices.Equal(c.hosts[A].Slots("x"), []int{0}), "only the first has a record")
}

func TestAFullTableRefusesOnlyNewRecords(t *testing.T) {
	c := newCluster(t, 1)
	c.hosts[A].table.held = MaxRecords - 1 // as if it had them
	first, second := c.submit(A, request(Write, "o")), c.submit(A, request(Write, "o").names("y"))
	c.settle()
	c.wantAnswer(first, Done)
	c.wantAnswer(second, Full)
	c.do(A, request(Write, run).once(1), Done)
	c.do(A, request(End, "o").at(c.do(A, request(Write, "o"), Done)), Done)
	c.do(A, request(Write, "o").names("y"), Done)
}

func TestRequestsAreBounded(t *testing.T) {
	c := newCluster(t, 3)
	c.stickDisks(true, A, B)
	big := request(Renew, "o")
	for i := range 190 {
		big.Names = append(big.Names, fmt.Sprintf("y%01023d", i))
	}
	var waiting []ask
	for len(waiting) == 0 || !waiting[len(waiting)-1].isAnswered() {
		waiting = append(waiting, c.submit(C, big))
	}
	c.wantAnswer(waiting[len(waiting)-1], Overloaded)
	c.settle()
	c.reset(A, C)
	c.settle()
	c.must(len(c.hosts[A].keeper.queued) <= 1+window/big.size(), "the keeper has one window of them")
	for _, a := range waiting[1 : len(waiting)-1] {
		c.must(c.hosts[C].Cancel(a.call, 0), "they can be cancelled")
	}
	c.stickDisks(false, A, B)
	c.wantOneLedger()
	c.wantAnswer(waiting[0], None)
	c.must(len(c.hosts[C].answers) == 2, "the cancelled get no answer")

	for _, bad := range []Request{{}, request(Write, ""), request(Write, "o").names("b", "a"), request(Write, "o").ttl(-1), request(Write, "o").once(1), request(Renew, run)} {
		c.do(A, bad, Invalid)
	}
}

func TestTheDoorAllocatesNothing(t *testing.T) {
	c := newCluster(t, 1)
	c.do(A, request(Write, "o").slot(1), Done)
	m := c.hosts[A].Machine
	allocations := testing.AllocsPerRun(10, func() {
		m.Door("y", lock.Exclusive, "")
		m.Door("x", lock.Exclusive, "e")
		m.SlotDoor("x", 1, "o")
		m.Find("y", "o")
	})
	c.must(allocations == 0, "it allocates nothing")
}
