package store

import (
	"encoding/json"

	"github.com/ralock/ralock/membership"
)

// view1 is the part of a view that format 1 wrote differently.
type view1 struct {
	Members []struct {
		Active      bool                   `json:"active"`
		Incarnation membership.Incarnation `json:"run"`
	} `json:"members"`
}

// migrateFrom1 completes a state that was read from body as if it were current.
func migrateFrom1(body []byte, state *membership.State) error {
	var old struct {
		View *view1 `json:"view"`
		Vote struct {
			Value *view1 `json:"value"`
		} `json:"vote"`
	}
	if err := json.Unmarshal(body, &old); err != nil {
		return err
	}
	old.View.complete(state.View)
	old.Vote.Value.complete(state.Vote.Value)
	// Format 1 kept no record of its processes, so all that it counted pass as its own.
	state.Lineage.Confirmed = state.Starts
	return nil
}

func (old *view1) complete(view *membership.View) {
	if old == nil {
		return
	}
	for i, member := range old.Members {
		view.Members[i].Incarnation = member.Incarnation
		if member.Active {
			view.Members[i].State = membership.Active
		}
	}
}
