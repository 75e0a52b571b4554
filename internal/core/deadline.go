package core

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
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
	(*d)[last], *d, c.place = nil, (*d)[:last], 0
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

// sweep ends the claims whose time has come, and looks again at the tries.
func (s *Site) sweep() {
	for s.deadlines.first() <= s.now.Lease {
		if c := s.deadlines[0]; c.Holds() {
			s.end(c)
		} else {
			s.giveUp(c)
		}
		s.drain()
	}
	if s.tries.Front() != nil {
		troubled := s.troubled()
		for _, c := range slices.Collect(s.tries.All()) {
			s.checkTry(c, troubled)
		}
	}
}

// checkTry has a try follow the node's health.
func (s *Site) checkTry(c *Claim, troubled bool) {
	switch {
	case !c.tryLink.Listed(): // decided since
	case c.lastLook && troubled:
		s.giveUp(c)
	case c.State == Parked && !troubled && s.wish == membership.Serve:
		s.enqueue(c)
	}
	s.drain()
}

func (s *Site) giveUp(c *Claim) {
	problem, _ := s.Problem(s.now.Lease)
	s.fail(c, ipc.Unavailable, cmp.Or(problem, "the other members did not answer in time"))
}
