package core

import (
	"container/heap"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

// deadlines is a heap of the claims that have one.
type deadlines []*Claim

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].Deadline < d[j].Deadline }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].place, d[j].place = i+1, j+1
}

func (d *deadlines) Push(c any) {
	*d = append(*d, c.(*Claim))
	c.(*Claim).place = len(*d)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	c := (*d)[last]
	(*d)[last] = nil
	*d = (*d)[:last]
	c.place = 0
	return c
}

func (d deadlines) first() clock.Time {
	if len(d) == 0 {
		return clock.Never
	}
	return d[0].Deadline
}

func (s *Site) setDeadline(c *Claim, t clock.Time) {
	s.clearDeadline(c)
	c.Deadline = t
	heap.Push(&s.deadlines, c)
	if !c.Holds() {
		s.tries.Push(&c.tryLink)
	}
}

func (s *Site) clearDeadline(c *Claim) {
	if c.place != 0 {
		heap.Remove(&s.deadlines, c.place-1)
		s.tries.Remove(&c.tryLink)
	}
}

// sweep acts on the deadlines that have come, and looks again at the tries.
func (s *Site) sweep() {
	for s.deadlines.first() <= s.now.Lease {
		switch c := s.deadlines[0]; {
		case c.State == Orphaned || c.State == Revoked:
			s.lapse(c)
		case c.State == Held && c.Request.Placeholder:
			s.refuse(c, ipc.Lost, "its turn has passed")
		case c.State == Finishing:
			s.end(c)
		case c.awaitsMark:
			s.stopAwaitingMark(c)
		default:
			s.giveUp(c)
		}
		s.collect()
	}
	s.freeLapsed()
	s.askToFreeSpent()
	s.forgetVoids()
	s.reviewRemote()
	s.reviewTries()
}
