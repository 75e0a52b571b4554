package core

import (
	"slices"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
)

// A client whose connection has failed shows a receipt for each lock that it holds. The
// node makes a copy of the lock, which is a holder at once, and confirms it once the
// algorithm has told every active node, in one view. From that view on, the copy keeps
// others out. The copy before it keeps them out of the earlier views (moved.go).

// attach learns which client a session belongs to.
func (s *Site) attach(session *Session, clientID, attempt uint64) {
	if session.clientID != 0 || len(session.claims) > 0 || clientID == 0 || attempt == broken || session.Version < ipc.Version2 {
		s.drop(session, "attach must come once, before any request, and in version 2")
		return
	}
	session.clientID, session.attempt = clientID, attempt
	s.sessions[clientID] = append(s.sessions[clientID], session)
	s.tellStanding(session)
}

func (s *Site) forgetIfEmpty(session *Session) {
	if !session.closed || len(session.claims) > 0 || session.clientID == 0 {
		return
	}
	rest := slices.DeleteFunc(s.sessions[session.clientID], func(other *Session) bool { return other == session })
	s.sessions[session.clientID] = rest
	if len(rest) == 0 {
		delete(s.sessions, session.clientID)
	}
}

func (s *Site) adopt(session *Session, m *ipc.Command) {
	if session.clientID == 0 || m.Request.Limit > 0 && m.Receipt.Slot >= m.Request.Limit {
		s.tell(session, ipc.Event{Kind: ipc.Refused, ID: m.ID, Text: "a receipt needs an attach before it, and a slot below its limit"})
		return
	}
	c := s.newClaim(session, m)
	if c == nil {
		return
	}
	c.Resumed, c.Token, c.Slot, c.cluster = true, m.Receipt.Token, m.Receipt.Slot, m.Receipt.Cluster
	if s.voidOf(c.Hold).below == broken {
		s.refuse(c, ipc.Lost, brokenByOperator)
		return
	}
	s.setState(c, Adopting)
	s.adopting.Push(&c.stateLink)
	if r := &c.Request; r.Limit > 0 {
		c.steps = []step{newStep(keep, r.Name, lock.Shared, false), newStep(keep, slotName(r.Name, c.Slot), lock.Exclusive, false)}
		s.takeSlot(c)
	} else {
		c.steps = planSteps(c.single[:0], r)
	}
	for i := range c.steps {
		step := &c.steps[i]
		step.Owner, step.asked, step.Try, step.Tag = c, true, false, s.newTag()
		s.algorithm.Adopt(&step.Waiter)
	}
}

func (s *Site) newTag() uint32 {
	s.lastTag = max(1, s.lastTag+1)
	return s.lastTag
}

func (s *Site) onAdopted(w *lock.Waiter) {
	c, _ := w.Owner.(*Claim)
	if c == nil || c.State != Adopting {
		return
	}
	for i := range c.steps {
		if step := &c.steps[i]; &step.Waiter == w {
			step.noted = true
		}
	}
	s.confirm(c)
}

// confirm gives a copy its lease, if it is ready for one.
func (s *Site) confirm(c *Claim) {
	if !s.open || s.evicting || slices.ContainsFunc(c.steps, func(step step) bool { return !step.noted }) {
		return
	}
	if c.cluster != uint64(s.view.Cluster) {
		s.refuse(c, ipc.Lost, "it was granted by another cluster")
		return
	}
	if !s.hasGrace(c) {
		return
	}
	for i := range c.steps {
		c.steps[i].Unconfirmed = false
	}
	s.grant(c)
}

func (s *Site) confirmAll() {
	for _, c := range slices.Collect(s.adopting.All()) {
		s.confirm(c)
		s.collect()
	}
}

// restartAdoptions is for a new view. A node that noted a copy in the last one may have
// passed on no list that has it.
func (s *Site) restartAdoptions() {
	for c := range s.adopting.All() {
		for i := range c.steps {
			c.steps[i].noted = false
		}
	}
}
