package ledger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

func (c *cluster) stickDisks(stuck bool, hosts ...int) {
	for _, i := range hosts {
		c.hosts[i].stuck = stuck
	}
}

// fill makes records of other names than x.
func (c *cluster) fill(i, count int, label string) {
	for n := range count {
		c.submit(i, request(Write, "filler").names(fmt.Sprint("name-", n)).with(func(r *Request) { r.Label = label }))
	}
	c.settle()
}

func TestAMinorityIsNeverInStep(t *testing.T) {
	c := newCluster(t, 3)
	c.activate(A, B)
	c.do(A, request(Write, "o"), Done)
	c.activate(C)
	c.wantDoor(Unsure, C)
	c.do(C, request(Write, "e"), Void)
}

func TestABatchOfAnEarlierViewIsDropped(t *testing.T) {
	c := newCluster(t, 3)
	c.stalled[link{A, B}] = true
	c.submit(A, request(Write, "o"))
	c.restart(C)
	late := c.links[link{A, B}][0]
	c.restart(A)
	c.stalled = map[link]bool{}
	c.activateAll()
	c.links[link{A, B}] = append(c.links[link{A, B}], late)
	c.settle()
	c.wantDoor(Clear, A, B, C)
}

func TestNoKeeperIsChosenWithoutEveryStamp(t *testing.T) {
	c := newCluster(t, 3)
	c.activate(A, C)
	c.do(A, request(Write, "o"), Done)
	c.stalled[link{A, B}], c.stalled[link{C, B}] = true, true
	c.activateAll()
	c.wantDoor(Unsure, B)
	c.stalled = map[link]bool{}
	c.settle()
	c.wantDoor(Held, A, B, C)
}

func TestAStampOfALaterViewIsKept(t *testing.T) {
	c := newCluster(t, 3)
	c.chooseView(A, B, C)
	c.install(A, B)
	c.settle()
	c.install(C)
	c.wantDoor(Clear, C)
}

func TestANodeWithoutThePendingBatchIsNotInStep(t *testing.T) {
	c := newCluster(t, 3)
	c.submit(A, request(Write, "o"))
	c.stalled[link{B, A}] = true
	c.chooseView(A, B, C)
	c.install(A, B, C)
	c.settle()
	c.wantDoor(Unsure, B)
}

func TestALateAcceptanceCountsForNoLaterBatch(t *testing.T) {
	c := newCluster(t, 3)
	c.stickDisks(true, C)
	a := c.submit(A, request(Write, "o"))
	c.stepUntil(func() bool { return c.hosts[C].head.Pending != nil })
	c.stalled[link{A, C}] = true
	c.settle()
	c.stickDisks(false, C)
	c.settle()
	c.must(!a.isAnswered(), "it waits for C to have the second batch")
}

func TestTheLaterOfTwoPendingBatchesWins(t *testing.T) {
	c := newCluster(t, 3)
	held := c.do(A, request(Write, "o"), Done)
	c.stalled[link{A, B}], c.stalled[link{A, C}] = true, true
	c.submit(A, request(End, "o").at(held))
	c.settle()
	c.crash(A)
	c.stalled = map[link]bool{}
	c.activate(B, C)
	c.do(B, request(Renew, "o"), Done)
	c.restart(A, B, C)
	c.must(c.hosts[A].head.Pending.Number == c.hosts[B].head.Pending.Number, "both have that batch as pending")
	c.activate(A, B)
	c.wantDoor(Held, A, B)
}

func TestWhatIsAnsweredOutlastsAPowerCut(t *testing.T) {
	c := newCluster(t, 3)
	cutPowerAt := func(a ask) Answer {
		c.stepUntil(a.isAnswered)
		c.restart(A, B, C)
		c.activate(B, C)
		return c.wantAnswer(a, Done)
	}
	held := cutPowerAt(c.submit(A, request(Write, "o")))
	c.wantDoor(Held, B, C)
	c.activateAll()
	cutPowerAt(c.submit(A, request(End, "o").at(held)))
	c.wantDoor(Clear, B, C)
}

func TestACommitNeedsEveryMemoryAndAMajorityOfDisks(t *testing.T) {
	c := newCluster(t, 3)
	c.stalled[link{A, C}] = true
	a := c.submit(A, request(Write, "o"))
	c.settle()
	c.must(!a.isAnswered(), "it waits for C, where a claim may be at the door")

	c.stickDisks(true, B, C)
	c.stalled = map[link]bool{}
	c.settle()
	c.must(!a.isAnswered(), "it waits for a second disk")
	c.wantDoor(Unsure, A, B, C)
	c.must(c.hosts[C].Door("y", lock.Exclusive, "") == Clear, "other names are free")

	c.stickDisks(false, B)
	c.settle()
	c.wantAnswer(a, Done)
	c.stickDisks(false, C)
	c.wantOneLedger()
}

func TestAKeeperThatIsCutOffAnswersNothing(t *testing.T) {
	c := newCluster(t, 3)
	c.activate(B, C)
	c.do(B, request(Write, "o"), Done)
	a := c.submit(A, request(Renew, "o"))
	c.settle()
	c.must(!a.isAnswered(), "A does not say that there is no hold")
	c.activateAll()
	c.wantAnswer(a, Done)
}

func TestALinkCanBeResetAtAnyMoment(t *testing.T) {
	for steps := range 25 {
		for _, l := range []link{{A, B}, {A, C}, {B, C}} {
			c := newCluster(t, 3)
			c.activate(A, B)
			c.do(A, request(Write, "o"), Done)
			c.chooseView(A, B, C)
			c.install(A, B, C)
			a := c.submit(C, request(Renew, "o"))
			for range steps {
				c.step()
			}
			c.reset(l.from, l.to)
			c.wantOneLedger()
			c.wantAnswer(a, Done)
		}
	}
}

func TestOnlyTheAnswerToTheLastRepeatCounts(t *testing.T) {
	c := newCluster(t, 3)
	a := c.submit(B, request(Write, "o"))
	c.stepUntil(func() bool { return c.sent[Tell] > 0 })
	c.stalled[link{B, A}] = true
	c.connected(B, A)
	c.settle()
	c.must(!a.isAnswered(), "the claim keeps its lock while the repeat is on its way")
	c.must(!c.hosts[B].Cancel(a.call, 0), "it cannot be cancelled")
	c.stalled = map[link]bool{}
	c.settle()
	c.wantAnswer(a, Done)
}

func TestADeleteFreesNothingUntilItIsCommitted(t *testing.T) {
	c := newCluster(t, 3)
	held := c.do(A, request(Write, "o"), Done)
	c.submit(A, request(End, "o").at(held))
	c.wantDoor(Unsure, A)
	c.settle()
	c.wantDoor(Clear, A, B, C)
}

func TestAHalfMadeRecordIsDroppedByTheNextKeeper(t *testing.T) {
	c := newCluster(t, 3)
	c.stalled[link{A, B}], c.stalled[link{A, C}] = true, true
	a := c.submit(A, request(Write, "o"))
	c.settle()
	c.activate(B, C)
	c.wantDoor(Clear, B, C) // so another may have entered
	c.stalled = map[link]bool{}
	c.activateAll()
	c.wantAnswer(a, Void)
	c.wantDoor(Clear, A, B, C)
	c.do(A, request(Renew, "o"), None)
}

func TestARecordThatMayBeFirmElsewhereKeepsOthersOut(t *testing.T) {
	c := newCluster(t, 3)
	c.submit(A, request(Write, "o"))
	c.stepUntil(func() bool { return c.hosts[A].head.Applied == 1 })
	c.stalled[link{A, B}], c.stalled[link{A, C}] = true, true
	c.stickDisks(true, B, C)
	c.activate(B, C)
	c.wantDoor(Unsure, B, C)
	c.stickDisks(false, B, C)
	c.stalled = map[link]bool{}
	c.activateAll()
	c.wantDoor(Held, A, B, C)
}

func TestAViewOfAnIdleClusterCostsOnlyStamps(t *testing.T) {
	c := newCluster(t, 3)
	c.fill(A, 100, "")
	c.sent = [Kinds]int{}
	c.stickDisks(true, A, B, C)
	c.activateAll()
	c.must(c.sent == [Kinds]int{Hello: 6}, "only stamps are sent")
	c.wantDoor(Clear, A, B, C)
}

func TestANodeCatchesUpInPieces(t *testing.T) {
	for _, whole := range []bool{false, true} {
		c := newCluster(t, 3)
		stale := c.do(A, request(Write, "o").names("ended"), Done)
		c.activate(A, B)
		c.do(A, request(End, "o").names("ended").at(stale), Done)
		c.do(A, request(Write, "o").names("w", "x"), Done)
		c.fill(B, 400, strings.Repeat("l", maxText))
		if whole {
			c.restart(A, B)
		}
		c.chooseView(A, B, C)
		c.install(A, B, C)
		c.stepUntil(func() bool { return c.sent[Piece] == 2 })
		c.wantDoor(Unsure, C)
		c.must(c.hosts[C].table.held == 1, "its copy is as it was")
		c.reset(A, C)
		c.wantOneLedger()
		c.must(c.hosts[C].Replaced == whole, "it takes the whole table only if it must")
		c.wantDoor(Held, C)
	}
}

func TestMemoryFollowsTheLiveRecords(t *testing.T) {
	c := newCluster(t, 3)
	c.stickDisks(true, C)
	big := request(Write, "o")
	for i := range 190 {
		big.Names = append(big.Names, fmt.Sprintf("y%01023d", i))
	}
	for range 30 {
		c.do(A, request(End, "o").at(c.do(B, big, Done)), Done)
	}
	h := c.hosts[C]
	c.must(h.Machine.disk.size <= minBacklog && h.recent.size <= maxRecent && len(h.table.uses) == 0, "what C keeps is bounded")
	c.do(B, big, Done)
	c.stickDisks(false, C)
	c.wantOneLedger()
}

func TestNewMembersStoreTheLedgerBeforeTheyAreSettled(t *testing.T) {
	c := newCluster(t, 1)
	c.do(A, request(Write, "o"), Done)
	c.addHost().stuck = true
	c.setMembers(A, B)
	c.activateAll()
	c.must(!c.hosts[A].Settled() && !c.hosts[B].Settled(), "nobody is settled")
	c.stickDisks(false, B)
	c.settle()
	c.must(c.hosts[A].Settled() && len(c.hosts[B].disk.Records) == 1, "B has stored the record")
}

func TestARecoveryReplacesTheCopiesOfThoseThatWereLost(t *testing.T) {
	for _, writes := range []int{0, 5} { // the lost member's copy is ahead in numbers, or a little behind
		c := newCluster(t, 3)
		c.activate(A, B)
		c.do(A, request(Write, "o"), Done)
		c.recover(C)
		c.activate(C)
		for i := range writes {
			c.do(C, request(Write, "e").names(fmt.Sprint(i)), Done)
		}
		c.setMembers(A, C)
		c.activateAll()
		c.wantOneLedger()
		c.wantDoor(Clear, A, C)
	}
}

func TestARecoveryWaitsForEverySurvivor(t *testing.T) {
	c := newCluster(t, 5)
	c.activate(C, D, E)
	c.do(C, request(Write, "o"), Done)
	c.recover(A, B, C)
	c.activate(A, B)
	c.wantDoor(Unsure, A, B)
	c.must(c.hosts[A].AwaitsSurvivors(), "it says why")
	c.activateAll()
	c.wantDoor(Held, A, B, C)
	c.activate(A, B)
	c.wantDoor(Held, A, B)
}

func TestATimeToLiveIsServedInFull(t *testing.T) {
	c := newCluster(t, 3)
	c.pass(time.Hour) // with no batch, so that a restart sets the time back
	c.restart(A, B)
	c.activate(A, B)
	c.do(A, request(Write, "o").ttl(10*time.Minute), Done)
	c.activateAll()
	c.activate(B, C)
	c.pass(10*time.Minute - time.Second)
	c.wantDoor(Held, B, C)
	c.pass(2 * time.Second)
	c.wantDoor(Clear, B, C)
}

func TestSlowBatchesDoNotDelayAnExpiry(t *testing.T) {
	c := newCluster(t, 3)
	c.do(A, request(Write, "o").ttl(time.Minute), Done)
	for range 61 {
		c.submit(A, request(Renew, "other"))
		c.now += time.Second
		c.settle()
	}
	c.wantDoor(Clear, A, B, C)
}

func TestRestartsDoNotStopTheTime(t *testing.T) {
	for pause, restarting := range map[time.Duration][]int{200 * time.Second: {A, B, C}, 40 * time.Second: {A}} {
		c := newCluster(t, 3)
		c.do(A, request(Write, "o").ttl(10*time.Minute), Done)
		for c.now < 15*time.Minute {
			c.pass(pause)
			c.restart(restarting...)
			c.activateAll()
		}
		c.wantDoor(Clear, A, B, C)
	}
}
