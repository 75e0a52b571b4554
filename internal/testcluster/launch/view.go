package launch

import (
	"errors"
	"fmt"

	"github.com/ralock/ralock/client"
)

// CheckSettled returns nil if the statuses, of agents or of embedded nodes, are all
// ready and in one view with so many active members.
func CheckSettled(active int, statuses ...client.Status) error {
	if len(statuses) == 0 {
		return errors.New("no member answers")
	}
	first := statuses[0]
	for _, s := range statuses {
		if err := checkReady(s); err != nil {
			return err
		}
		if s.Active != active {
			return fmt.Errorf("%s sees %d active members, not %d", s.Name, s.Active, active)
		}
		if s.Epoch != first.Epoch {
			return fmt.Errorf("%s is in epoch %d, and %s in %d", first.Name, first.Epoch, s.Name, s.Epoch)
		}
	}
	return nil
}

func checkReady(s client.Status) error {
	if !s.Ready {
		return fmt.Errorf("%s is not ready: %s", s.Name, s.Problem)
	}
	return nil
}
