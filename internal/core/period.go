package core

import (
	"fmt"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
)

// The keeper counts the starts in a period. What is left for the node is a try that finds the
// lock taken. That is as it should be if this period's job is running, and otherwise means that
// the period will be missed. Only the period's mark tells, and it comes a moment after the lock.

func (s *Site) isPeriodDone(c *Claim) bool {
	if c.Request.OncePer == 0 {
		return false
	}
	mark := s.Ledger.Mark(c.period())
	return mark != nil && mark.Outcome == ledger.Succeeded
}

// judgePeriod answers a try that has found the lock taken, or has it wait for the mark.
func (s *Site) judgePeriod(c *Claim, why string) {
	switch mark := s.Ledger.Mark(c.period()); {
	case s.isPeriodDone(c):
		s.refuse(c, ipc.Skipped, ledger.PeriodDone.String())
	case mark != nil && mark.Outcome == ledger.Failed && mark.Starts >= c.Request.Attempts:
		s.refuse(c, ipc.Exhausted, explainExhausted(mark.Starts))
	case mark != nil || c.lastLook:
		s.refuse(c, ipc.Busy, why)
	case c.awaitedMark:
		s.refuse(c, ipc.Exhausted, "this period's job has not started, and the lock is still held from before")
	default:
		s.park(c)
		c.awaitsMark = true
		s.setDeadline(c, s.now.Lease.Add(2*s.timing().Silence()))
	}
}

// stopAwaitingMark has the try look once more.
func (s *Site) stopAwaitingMark(c *Claim) {
	c.awaitsMark, c.awaitedMark = false, true
	s.clearDeadline(c)
	s.limitWait(c)
	s.requeue(c)
}

func explainExhausted(starts int) string {
	if starts == 1 {
		return "this period's one attempt has not succeeded"
	}
	return fmt.Sprintf("none of this period's %d attempts has succeeded", starts)
}
