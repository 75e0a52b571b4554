package core

import (
	"slices"
	"strconv"

	"github.com/ralock/ralock/internal/lock"
)

// A semaphore is made of plain locks, whose names no user can write:
//
//  1. a gate, which serves waiters in turn;
//  2. the name itself, shared, which excludes a plain lock;
//  3. one of Limit slots: the first found free, or else the first to come free.
//
// The holder then lets the gate go. A try skips the gate, where it would fail
// because of someone who is only passing through; it cannot overtake whoever
// waits there, since that one is in line for every slot.

// slotScan is a claim's look at each slot in turn. Asking for all at once would
// make every free slot look busy to a try.
type slotScan struct {
	first, tried int
	allHeld      bool
}

func gateName(name string) string           { return name + "\x00" }
func slotName(name string, slot int) string { return name + "\x00" + strconv.Itoa(slot) }

func (s *Site) askGate(c *Claim) { s.ask(c, &lock.Waiter{Name: gateName(c.Request.Name)}) }

func (s *Site) advanceSemaphore(c *Claim, granted *lock.Waiter) {
	switch {
	case granted == &c.main:
		c.scan = slotScan{first: s.lastSlot, allHeld: true}
		s.tryNextSlot(c)
	case granted.Name == gateName(c.Request.Name):
		s.askName(c)
	default:
		s.lastSlot = (c.scan.first + c.scan.tried - 1) % c.Request.Limit // its permissions may still be here next time
		s.releaseParts(c, func(w *lock.Waiter) bool { return w != granted && w != &c.main })
		s.grant(c)
	}
}

func (s *Site) tryNextSlot(c *Claim) {
	slot := (c.scan.first + c.scan.tried) % c.Request.Limit
	c.scan.tried++
	s.ask(c, &lock.Waiter{Name: slotName(c.Request.Name, slot), Try: true})
}

func (s *Site) slotDenied(c *Claim, held bool) {
	c.scan.allHeld = c.scan.allHeld && held
	switch {
	case c.scan.tried < c.Request.Limit:
		s.tryNextSlot(c)
	case c.Request.Try:
		s.deny(c, c.scan.allHeld)
	default:
		for slot := range c.Request.Limit {
			s.ask(c, &lock.Waiter{Name: slotName(c.Request.Name, slot)})
		}
	}
}

// restartSemaphore sends a waiter back to the gate at the end of a run. The
// locks that it had taken on its way were lost like any others.
func (s *Site) restartSemaphore(c *Claim) {
	if c.State == Waiting && slices.ContainsFunc(c.parts, func(w *lock.Waiter) bool { return w.Held }) {
		s.withdraw(c)
		s.enqueue(c)
		s.drain()
	}
}
