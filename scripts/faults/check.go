package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sort"

	"github.com/anishathalye/porcupine"
)

// lockState is one name, as the promises describe it.
type lockState struct {
	exclusive, shared, limited int    // holders
	slots                      uint64 // a bit for each that is taken
	token                      uint64
}

// A step is a holder entering (+1) or leaving (-1).
type step struct {
	span
	change int
}

var lockModel = porcupine.Model{
	Init: func() any { return lockState{} },
	Step: func(state, input, _ any) (bool, any) {
		l, s := state.(lockState), input.(step)
		ok := true
		switch {
		case s.Shared:
			l.shared += s.change
		case s.Limit > 0:
			l.limited += s.change
			l.slots ^= 1 << s.Slot
			ok = s.Slot < s.Limit && bits.OnesCount64(l.slots) == l.limited
		default:
			l.exclusive += s.change
			if s.change > 0 {
				ok = s.Token > l.token && s.Token < 1<<53
				l.token = s.Token
			}
		}
		alone := l.exclusive == 1 && l.shared+l.limited == 0
		return ok && (l.exclusive == 0 || alone), l
	},
}

// legal takes the spans of one name. Their ends are instants, not windows, so
// the checker has no freedom to explain an overlap away.
func legal(spans []span) bool {
	var ops []porcupine.Operation
	for _, s := range spans {
		end := int64(max(s.End, s.Start+1)) // at one instant, it could leave before it entered
		ops = append(ops,
			porcupine.Operation{Input: step{s, +1}, Call: int64(s.Start), Return: int64(s.Start)},
			porcupine.Operation{Input: step{s, -1}, Call: end, Return: end})
	}
	return porcupine.CheckOperations(lockModel, ops)
}

// A violation is the first holder of a name that should not have entered.
type violation struct {
	culprit span
	before  []span // those who were still in, and the one before it
}

func (v violation) String() string { return fmt.Sprintf("%+v entered after %+v", v.culprit, v.before) }

// check returns a violation for each name whose history breaks exclusion, of the
// name or of a slot, or token order.
func check(history []span) (violations []violation) {
	names := map[string][]span{}
	for _, s := range history {
		for _, name := range s.names() {
			names[name] = append(names[name], s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		spans := names[name]
		if legal(spans) {
			continue
		}
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
		first := sort.Search(len(spans), func(i int) bool { return !legal(spans[:i+1]) })
		v := violation{culprit: spans[first]}
		for i, s := range spans[:first] {
			if s.End > v.culprit.Start || i == first-1 {
				v.before = append(v.before, s)
			}
		}
		violations = append(violations, v)
	}
	return violations
}
