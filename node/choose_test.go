package node

import (
	"testing"

	"github.com/ralock/ralock/internal/listing"
)

func TestAHandoffThatCrossesABreakLeavesOnlyTheEarlierHolder(t *testing.T) {
	const asked = 100
	earlier := target{id: 1, mode: listing.Exclusive, token: 5, entered: 90}
	for name, later := range map[string]target{
		"it entered after the break was asked": {id: 2, mode: listing.Exclusive, token: 6, entered: 101},
		"only its token shows that":            {id: 2, mode: listing.Exclusive, token: 6, entered: 80},
		"only the conflict shows that":         {id: 2, mode: listing.Shared, entered: 95},
	} {
		for _, pair := range [][2]target{{earlier, later}, {later, earlier}} {
			chosen, spared := chooseTargets([]targets{{holders: pair[:1]}, {holders: pair[1:]}}, 0, asked)
			if len(chosen) != 1 || chosen[0].id != earlier.id || !spared {
				t.Errorf("%s: chose %+v", name, chosen)
			}
		}
	}
	if chosen, _ := chooseTargets([]targets{{holders: []target{{mode: listing.Exclusive, entered: 101}}}}, 0, asked); len(chosen) > 0 {
		t.Error("a holder that entered later was chosen, when the earlier one had left")
	}
}
