package core

import (
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/membership"
)

// A process that is about to be replaced leaves its holders to the next one. It first
// waits for those that cannot resume. Then it has itself suspended, and gives an account
// of what it holds, so that its end bars no other name.

type restart struct {
	wanted  bool
	asideAt clock.Time // when it asked to be suspended, or 0
}

// PrepareRestart begins that. Watch ReadyToRestart.
func (s *Site) PrepareRestart(now Now) {
	s.begin(now)
	s.restart.wanted = true
	s.parkUnserved()
	s.follow()
}

// CancelRestart takes it back.
func (s *Site) CancelRestart(now Now) {
	s.restart = restart{}
	s.Update(now, func(m *membership.Machine, t clock.Time) { m.StepAside(false, t) })
	s.enqueueParked()
	s.finish()
}

// Unresumable returns how many holders would be lost in a restart.
func (s *Site) Unresumable() int { return s.unresumable }

// RevokeUnresumable takes their locks from them.
func (s *Site) RevokeUnresumable(why string, now Now) {
	s.begin(now)
	for _, c := range slices.Collect(s.claims.All()) {
		if !c.canResume() {
			s.revoke(c, why)
		}
	}
	s.finish()
}

// ReadyToRestart reports whether the node has done all that it can for the others.
func (s *Site) ReadyToRestart() bool {
	switch {
	case s.restart.asideAt == 0:
		return false
	case s.Members.IsSuspended():
		return s.accounts.dueAt == clock.Never
	case !s.Members.Participates() || s.view.Active().Len() <= s.view.Majority():
		return true
	}
	return s.now.Lease.Sub(s.restart.asideAt) >= s.timing().Silence() // no view can be chosen
}

func (s *Site) stepAsideIfDrained() {
	if s.restart.wanted && s.restart.asideAt == 0 && s.unresumable == 0 {
		s.restart.asideAt = s.now.Lease
		s.Members.StepAside(true, s.now.Lease)
	}
}
