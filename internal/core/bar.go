package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// Two things keep others out without a part in the algorithm: a suspended lessee, which may
// hold locks still, and a record in the ledger. So a step that the algorithm has granted is
// barred while any such lessee's list has a use that conflicts with it, or the node's copy of
// the ledger has such a record or is not in step. A barred waiter keeps the algorithm's lock,
// and so its turn; a barred try leaves the line.

// bar is the use that a claim is barred from.
type bar struct {
	name   string // as the user knows it
	slot   int    // of that semaphore, or else noSlot
	mode   lock.Mode
	digest digest // of the algorithm's name for it, if any lessee is suspended

	link, doorLink list.Link[Claim]
}

const noSlot = -1

// barring returns the suspended lessees that may be making a conflicting use.
func (s *Site) barring(b *bar) (lessees lock.Set) {
	for p := range s.suspended.All() {
		if s.lists[p].conflicts(b.digest, b.mode) {
			lessees.Add(p)
		}
	}
	return lessees
}

// barOn returns the bar on a claim's use, or nil if there is none.
func (s *Site) barOn(c *Claim, name string, slot int, mode lock.Mode) *bar {
	b := bar{name: name, slot: slot, mode: mode}
	if !s.suspended.Empty() {
		b.digest = digestOf(b.stepName())
	}
	if !s.isBarred(c, &b) {
		return nil
	}
	return new(b)
}

func (b *bar) stepName() string {
	if b.slot == noSlot {
		return b.name
	}
	return slotName(b.name, b.slot)
}

// barOnStep returns the bar on the step that a claim is at.
func (s *Site) barOnStep(c *Claim) *bar {
	step := &c.steps[c.at]
	if step.kind.isSlot() {
		return s.barOn(c, c.Request.Name, c.Slot, lock.Exclusive)
	}
	return s.barOn(c, step.Name, noSlot, step.Mode)
}

func (s *Site) isBarred(c *Claim, b *bar) bool {
	return s.door(c, b) != ledger.Clear || !s.barring(b).Empty()
}

// door returns what the ledger has against a use. A claim's own record does not count.
func (s *Site) door(c *Claim, b *bar) ledger.Obstacle {
	if b.slot == noSlot {
		return s.Ledger.Door(b.name, b.mode, c.recordOwner)
	}
	return s.Ledger.SlotDoor(b.name, b.slot, c.recordOwner)
}

// isHeld reports whether a bar is for a firm record, or a holder that is known to be alive.
func (s *Site) isHeld(c *Claim, b *bar) bool {
	for p := range s.barring(b).All() {
		if s.lists[p].confirmed && s.Members.Answering(s.now.Lease).Has(p) {
			return true
		}
	}
	return s.door(c, b) == ledger.Held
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

// barTry fails a try, or parks it until the lessee is heard from or taken down, or the
// ledger has made up its mind.
func (s *Site) barTry(c *Claim, b *bar) {
	switch {
	case s.door(c, b) == ledger.Held:
		s.busy(c, "another holder has "+c.obstacleName(b.name))
	case s.isHeld(c, b):
		s.busy(c, "another holder has it, on "+s.describeBar(b))
	case c.lastLook && !s.barring(b).Empty():
		s.refuse(c, ipc.Unavailable, s.explainBar(b))
	default:
		s.park(c)
		s.setBar(c, b)
	}
}

func (s *Site) setBar(c *Claim, b *bar) {
	c.bar, b.link.Value, b.doorLink.Value = b, c, c
	s.barred.Push(&b.link)
	s.users.atDoor.add(b.name, &b.doorLink)
}

func (s *Site) clearBar(c *Claim) {
	if b := c.bar; b != nil {
		s.barred.Remove(&b.link)
		s.users.atDoor.remove(b.name, &b.doorLink)
		c.bar = nil
	}
}

// liftBars lets the barred waiters go on that may.
func (s *Site) liftBars() {
	if !s.open {
		return
	}
	for _, c := range slices.Collect(s.barred.All()) {
		s.liftBar(c)
	}
	if !s.suspended.Empty() {
		s.repeatSlotQueries()
	}
}

func (s *Site) liftBar(c *Claim) {
	if s.open && c.State == Waiting && c.bar != nil && !s.isBarred(c, c.bar) {
		s.clearBar(c)
		s.advance(c)
		s.collect()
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
	if s.barring(b).Empty() {
		return "a hold on it is being recorded or ended, and the members have not stored that yet"
	}
	return fmt.Sprintf("%s may hold it; it waits for an answer, or for that member's lease to end (%v)", s.describeBar(b), s.view.Lease)
}

// Barred returns how many claims wait for a suspended member, and the names that
// the first few of them ask for.
func (s *Site) Barred() (count int, names []string) {
	const shown = 20
	for c := range s.barred.All() {
		if s.barring(c.bar).Empty() {
			continue
		}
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
