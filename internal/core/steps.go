package core

import (
	"math"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
)

// A claim is a list of steps, taken one at a time. Each is a plain lock of the
// algorithm. Every node takes the names of a set in the same order, so claims
// cannot wait for each other in a circle.

// step is one lock on a claim's way.
type step struct {
	lock.Waiter
	kind  stepKind
	asked bool // it is in the algorithm, waiting or held
	noted bool // it is a copy, and all know of it in this view
}

type stepKind uint8

const (
	keep      stepKind = iota // held for as long as the claim
	pass                      // let go when the claim is granted
	trySlot                   // any slot of a semaphore that is free now; having one ends the list
	awaitSlot                 // the first slot to come free
)

func (k stepKind) isSlot() bool { return k == trySlot || k == awaitSlot }

func newStep(kind stepKind, name string, mode lock.Mode, try bool) step {
	return step{kind: kind, Waiter: lock.Waiter{Name: name, Mode: mode, Try: try}}
}

// planSteps appends the steps of a request.
func planSteps(steps []step, r *ipc.Request) []step {
	mode := lock.Exclusive
	if r.Shared {
		mode = lock.Shared
	}
	switch {
	case r.Limit > 0:
		return semaphoreSteps(r)
	case len(r.Also) == 0:
		return append(steps, newStep(keep, r.Name, mode, r.Try))
	}
	for _, name := range r.Names() {
		steps = append(steps, newStep(keep, name, mode, r.Try))
	}
	return steps
}

// enqueue puts a claim in line for its first step.
func (s *Site) enqueue(c *Claim) {
	s.setState(c, Waiting)
	c.steps, c.at = planSteps(c.single[:0], &c.Request), 0
	s.takeStep(c)
}

func (s *Site) takeStep(c *Claim) {
	if c.steps[c.at].kind.isSlot() {
		s.startSlotSearch(c)
	} else {
		s.ask(c)
	}
}

// ask puts the claim's current step to the algorithm.
func (s *Site) ask(c *Claim) {
	step := &c.steps[c.at]
	step.Owner, step.asked = c, true
	floor := s.now.Micros
	if c.keepsPlace && c.at == 0 && !step.Try { // it takes up the place that it had elsewhere
		floor -= min(floor, uint64(c.Age(s.now.Lease).Microseconds()))
		step.Tag = s.newTag()
	}
	s.algorithm.Acquire(&step.Waiter, floor)
}

func (s *Site) onGranted(w *lock.Waiter) {
	c, _ := w.Owner.(*Claim)
	if c == nil { // given up since
		return
	}
	if b := s.barOnStep(c); b != nil {
		s.onBarred(c, b)
	} else {
		s.advance(c)
	}
}

// advance moves a claim on from the step that it has just been given.
func (s *Site) advance(c *Claim) {
	w := &c.steps[c.at].Waiter
	switch {
	case c.steps[c.at].kind.isSlot():
		s.takeSlot(c)
		s.releaseSteps(c, func(step *step) bool { return step.kind == pass })
		s.admit(c)
	case c.at+1 < len(c.steps):
		c.at++
		s.takeStep(c)
	default:
		// One counter serves all names, and the others were granted first. So
		// the last name's token is above every earlier token of each.
		if w.Mode == lock.Exclusive {
			c.Token = lock.Token(s.view.Epoch, w.Counter)
		}
		s.admit(c)
	}
}

func (s *Site) onDenied(d lock.Denial) {
	c := d.Waiter.Owner.(*Claim)
	step := &c.steps[c.at]
	step.asked = false
	if step.kind == trySlot {
		s.onSlotDenied(c, d.Held)
	} else if b := s.barOnStep(c); b != nil { // what stood in its way may be barred itself
		s.barTry(c, b)
	} else {
		s.deny(c, d.Held && step.kind == keep)
	}
}

// startOver sends a waiter back to its first step, if it has taken any locks on its way.
func (s *Site) startOver(c *Claim) {
	if c.State == Waiting && (c.at > 0 || c.bar != nil) {
		s.park(c)
		s.collect()
		s.enqueue(c)
		s.collect()
	}
}

// park takes a waiter out of line.
func (s *Site) park(c *Claim) {
	s.withdraw(c)
	s.setState(c, Parked)
}

// withdraw takes all of a claim's steps out of the algorithm.
func (s *Site) withdraw(c *Claim) {
	s.releaseSteps(c, func(*step) bool { return true })
	s.endSlotSearch(c)
	s.clearBar(c)
	if c.hasSlot {
		s.freeSlot(c)
	}
}

func (s *Site) releaseSteps(c *Claim, unwanted func(*step) bool) {
	// Last first, so that whoever follows finds the later steps free.
	for i := len(c.steps) - 1; i >= 0; i-- {
		if step := &c.steps[i]; step.asked && unwanted(step) {
			step.Owner, step.asked = nil, false
			s.algorithm.Release(&step.Waiter)
		}
	}
}

// Seq returns a waiting claim's place in the cluster's line for one of its names.
// One that is not in that line yet comes last.
func (c *Claim) Seq(name string) uint64 {
	for i := range c.steps {
		if step := &c.steps[i]; step.asked && (step.Name == name || c.Request.Limit > 0) {
			return step.Seq
		}
	}
	return math.MaxUint64
}

// Awaits returns the members whose answer stands between a claim and its next step.
func (s *Site) Awaits(c *Claim) []string {
	switch {
	case c.bar != nil:
		return s.view.LesseeNames(s.barring(c.bar))
	case c.State != Waiting || !s.Members.Participates():
		return nil
	case c.steps[c.at].asked:
		return s.view.Names(s.algorithm.Awaits(c.steps[c.at].Name))
	}
	return s.view.Names(c.search.unanswered)
}
