package core

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ralock/ralock/internal/ipc"
)

// deny fails a try as busy, unless what stood in its way may only be stuck
// behind a fault. Then the try waits for the cluster to mend.
func (s *Site) deny(c *Claim, held bool) {
	obstacle := c.obstacleName(c.steps[c.at].Name)
	// A coordinator speaks of holders that may have died. A peer speaks of its own.
	switch troubled := s.troubled(); {
	case held && (!troubled || s.open && s.Coordinator() == ""):
		s.busy(c, "another holder has "+obstacle)
	case !troubled:
		s.busy(c, "others are ahead in line for "+obstacle)
	default:
		s.park(c)
	}
}

func (c *Claim) obstacleName(name string) string {
	if len(c.Request.Also) > 0 {
		return strconv.Quote(name)
	}
	return "it"
}

// busy ends a try that has found the lock taken, unless the ledger may have a better answer.
func (s *Site) busy(c *Claim, why string) {
	switch {
	case s.mayHaveOwn(c):
		s.park(c)
	case c.Request.OncePer > 0:
		s.judgePeriod(c, why)
	default:
		s.refuse(c, ipc.Busy, why)
	}
}

// expire settles a wait that has run out. Only a try can tell a lock that is
// busy from one whose answers are on their way, so the claim becomes one.
func (s *Site) expire(c *Claim) {
	if !c.waits() && c.State != Asking && c.State != Recording {
		return
	}
	c.lastLook, c.awaitsMark = true, false
	s.setDeadline(c, s.now.Lease.Add(2*s.timing().Silence()))
	inLine := c.State == Waiting && !c.Request.Try
	c.Request.Try = true
	if inLine {
		s.park(c)
		s.collect()
		s.enqueue(c)
		s.collect()
	}
	s.reviewTry(c, s.troubled())
}

// reviewTries has the tries follow the node's health.
func (s *Site) reviewTries() {
	if s.tries.Front() == nil {
		return
	}
	troubled := s.troubled()
	for _, c := range slices.Collect(s.tries.All()) {
		s.reviewTry(c, troubled)
	}
}

func (s *Site) reviewTry(c *Claim, troubled bool) {
	switch {
	case !c.waits(): // decided since
	case c.awaitsMark:
		if s.Ledger.Mark(c.period()) != nil {
			s.stopAwaitingMark(c)
		}
	case c.bar != nil && s.isBarred(c, c.bar):
		s.barTry(c, c.bar)
	case c.lastLook && s.isStuck():
		s.giveUp(c)
	case c.State == Parked && !troubled && s.serves(c):
		s.clearBar(c)
		s.enqueue(c)
	}
	s.collect()
}

func (s *Site) giveUp(c *Claim) {
	problem, _ := s.Problem(s.now.Lease)
	if c.bar != nil && (problem == "" || !s.barring(c.bar).Empty()) {
		problem = s.explainBar(c.bar)
	}
	if c.call != 0 {
		problem = cmp.Or(problem, s.explainUnrecorded())
	}
	s.refuse(c, ipc.Unavailable, cmp.Or(problem, "the other members did not answer in time"))
}
