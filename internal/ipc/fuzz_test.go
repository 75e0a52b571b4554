package ipc

import (
	"reflect"
	"testing"

	"github.com/ralock/ralock/internal/frame"
)

// fuzzFrames checks that whatever decodes also survives a second trip.
func fuzzFrames[T any, P interface {
	*T
	frame.Body
}](f *testing.F, seeds ...T) {
	for _, seed := range seeds {
		body := frame.Marshal(P(&seed))[4:]
		var got T
		if err := new(frame.Codec).Decode(body, P(&got)); err != nil || !reflect.DeepEqual(got, seed) {
			f.Errorf("%+v came back as %+v: %v", seed, got, err)
		}
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second T
		if new(frame.Codec).Decode(body, P(&first)) != nil {
			return
		}
		if err := new(frame.Codec).Decode(frame.Marshal(P(&first))[4:], P(&second)); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v: %v", first, second, err)
		}
	})
}

func FuzzCommand(f *testing.F) {
	fuzzFrames(f,
		Command{Op: OpHello, ID: Version, Text: "test"},
		Command{Op: OpAcquire, ID: 1, Sent: 1 << 50, Request: Request{Name: "name", Shared: true, Limit: 2, Try: true, HoldAtLeast: 3, HoldOnFailure: true, Program: "program", PID: 4}},
		Command{Op: OpAcquire, ID: 1, Request: Request{Name: "a", Grace: 1, OncePer: 2, Period: 3, Attempts: 4, Owner: "owner", TTL: 5}},
		Command{Op: OpAcquire, ID: 1, Request: Request{Name: "a"}, Earlier: Earlier{1, 2}},
		Command{Op: OpResume, ID: 1, Request: Request{Name: "a"}, Earlier: Earlier{1, 2}, Receipt: Receipt{3, 4, 5}},
		Command{Op: OpHello, ID: Version, Host: "host", User: "user"},
		Command{Op: OpAttach, ID: 1 << 63, Attempt: 2},
		Command{Op: OpMoved, ID: 1, Unstarted: true},
		Command{Op: OpExtend, ID: 1, Request: Request{Name: "a", Owner: "owner", TTL: 5}},
		Command{Op: OpEnd, ID: 1, Request: Request{Name: "a", Owner: "owner"}, Revision: Revision{1, 2}},
		Command{Op: OpRelease, ID: 1, HasExitStatus: true},
		Command{Op: OpAcquire, ID: 1, Request: Request{Name: "a", Also: []string{"b", "c"}, Label: "label"}},
		Command{Op: OpHello, ID: Version, PID: 7},
		Command{Op: OpRelease, ID: 1, Lapsed: true},
		Command{Op: OpRelease, ID: 1, Outcome: Unused},
		Command{Op: OpExpire, ID: 1},
		Command{Op: OpSync, ID: 1},
		Command{Op: OpRenew, Sent: 5},
		Command{Op: OpCall, ID: 2, Text: `{"method":"status"}`})
}

func FuzzEvent(f *testing.F) {
	fuzzFrames(f,
		Event{Kind: Welcome, ID: Version1, Node: Node{Version: Version1}},
		Event{Kind: Welcome, ID: Version, Node: Node{Version, 7, true, true}},
		Event{Kind: Standing, Node: Node{Cluster: 7}},
		Event{Kind: Recorded, ID: 1, Token: 2, Revision: Revision{3, 4}, Left: 5, Slot: 6, HasSlot: true},
		Event{Kind: Granted, ID: 1, Token: 1 << 52, Lease: Lease{1, 2, 3}},
		Event{Kind: Granted, ID: 1, HasSlot: true},
		Event{Kind: Renewed, Lease: Lease{1, 2, 3}},
		Event{Kind: Lost, ID: 1, Text: "why"})
}
