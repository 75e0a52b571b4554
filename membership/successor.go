package membership

import (
	"errors"
	"fmt"

	"github.com/ralock/ralock/internal/clock"
)

// SuccessorWaits returns why a new process of this member would not be made active at
// once, and so could not take over its holders in time. It is nil for a node that has
// no lease to hand over.
func (m *Machine) SuccessorWaits(now clock.Time) error {
	if !m.Participates() && !m.IsSuspended() || now >= m.leaseEnd {
		return nil
	}
	v := m.state.View
	switch count := v.PredecessorsOf(m.state.ID); {
	case v.EpochsLeft() < 2:
		return ErrNoEpochs
	case !m.CanAgree(now):
		return errors.New("too few members can vote to admit a new process")
	case count >= mostPredecessors-1: // one place is kept for a crash
		return fmt.Errorf("the leases of %d earlier processes of this member have not ended", count)
	case m.wantsRosterChange(v, now):
		return errors.New("a member is joining or being removed")
	}
	return nil
}
