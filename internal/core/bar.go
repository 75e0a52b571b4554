package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// A suspended lessee takes no part in the algorithm, but may hold locks still. So a
// step that the algorithm has granted is barred while any such lessee's list has a
// use that conflicts with it. A barred waiter keeps the algorithm's lock, and so its
// turn; a barred try leaves the line.

// bar is the use that a claim is barred from.
type bar struct {
	name digest
	mode lock.Mode
	link list.Link[Claim]
}

// barring returns the suspended lessees that may be making a conflicting use.
func (s *Site) barring(b *bar) (lessees lock.Set) {
	for p := range s.suspended.All() {
		if s.lists[p].conflicts(b.name, b.mode) {
			lessees.Add(p)
		}
	}
	return lessees
}

// barOn returns the bar on a use, or nil if there is none.
func (s *Site) barOn(name string, mode lock.Mode) *bar {
	if s.suspended.Empty() {
		return nil
	}
	if b := (&bar{name: digestOf(name), mode: mode}); !s.barring(b).Empty() {
		return b
	}
	return nil
}

// isHeld reports whether a bar is for a holder that is known to be alive.
func (s *Site) isHeld(b *bar) bool {
	for p := range s.barring(b).Intersect(s.Members.Answering(s.now.Lease)).All() {
		if s.lists[p].confirmed {
			return true
		}
	}
	return false
}

// onBarred deals with a claim whose step is barred.
func (s *Site) onBarred(c *Claim, b *bar) {
	switch current := &c.steps[c.at]; {
	case current.kind.isSlot(): // another slot may be free
		s.releaseSteps(c, func(step *step) bool { return step == current })
		s.querySlots(c)
	case c.Request.Try:
		s.barTry(c, b)
	default:
		s.setBar(c, b)
	}
}

// barTry fails a try, or parks it until the lessee is heard from or taken down.
func (s *Site) barTry(c *Claim, b *bar) {
	switch {
	case s.isHeld(b):
		s.refuse(c, ipc.Busy, "another holder has it, on "+s.describeBar(b))
	case c.lastLook:
		s.refuse(c, ipc.Unavailable, s.explainBar(b))
	default:
		s.park(c)
		s.setBar(c, b)
	}
}

func (s *Site) setBar(c *Claim, b *bar) {
	c.bar, b.link.Value = b, c
	s.barred.Push(&b.link)
}

func (s *Site) clearBar(c *Claim) {
	if c.bar != nil {
		s.barred.Remove(&c.bar.link)
		c.bar = nil
	}
}

// liftBars lets the barred waiters go on that may.
func (s *Site) liftBars() {
	if !s.open {
		return
	}
	for _, c := range slices.Collect(s.barred.All()) {
		if c.State == Waiting && s.barring(c.bar).Empty() {
			s.clearBar(c)
			s.advance(c)
			s.collect()
		}
	}
	if !s.suspended.Empty() {
		s.repeatSlotQueries()
	}
}

// unbarForView makes each barred step a waiter again, under its old number. In the
// next view the lessee may be active, and then only the algorithm keeps them apart.
func (s *Site) unbarForView() {
	for c := range s.barred.All() {
		if c.State == Waiting {
			c.steps[c.at].Held = false
		}
		s.clearBar(c)
	}
}

func (s *Site) describeBar(b *bar) string {
	return "the suspended member " + strings.Join(s.view.LesseeNames(s.barring(b)), ", ")
}

func (s *Site) explainBar(b *bar) string {
	return fmt.Sprintf("%s may hold it; it waits for an answer, or for that member's lease to end (%v)", s.describeBar(b), s.view.Lease)
}

// Barred returns how many claims wait for a suspended member, and the names that
// the first few of them ask for.
func (s *Site) Barred() (count int, names []string) {
	const shown = 20
	for c := range s.barred.All() {
		count++
		if len(names) < shown && !slices.Contains(names, c.Request.Name) {
			names = append(names, c.Request.Name)
		}
	}
	return count, names
}

// unknown returns the suspended lessees that may be using any name at all.
func (s *Site) unknown() (lessees lock.Set) {
	for p := range s.suspended.All() {
		if s.lists[p].uses == nil {
			lessees.Add(p)
		}
	}
	return lessees
}
