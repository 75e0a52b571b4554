package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// sample is what testdata/v1 holds. That file must never change.
func sample() membership.State {
	incarnation := membership.Incarnation{Start: 3, Nonce: 77, N: 2}
	view := membership.View{
		Cluster: 1<<64 - 1, Epoch: 9, Algorithm: "ra", Lease: 5 * time.Second, Former: time.Minute, Recovered: true,
		Members: []membership.Member{{ID: 1, Name: "a<é", Addr: "192.0.2.1:7946", State: membership.Active, Incarnation: incarnation}, {ID: 2, Name: "b"}},
	}
	next := view
	next.Epoch++
	ballot := membership.Ballot{Round: 2, Proposer: 1, Start: 3}
	return membership.State{
		ID: 1, Name: "a<é", Starts: 3, Lineage: membership.Lineage{Confirmed: 3}, Ended: incarnation, View: &view,
		Vote: membership.Vote{Promised: ballot, Withdrawn: lock.FirstPeers(1), Accepted: ballot, Value: &next},
	}
}

func stored(t testing.TB) []byte {
	text, err := os.ReadFile("testdata/v1/state.json")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func open(t *testing.T, state []byte) *Dir {
	path := t.TempDir()
	dir, err := Open(path)
	if err := errors.Join(err, os.WriteFile(filepath.Join(path, stateFile), state, 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dir.Close)
	return dir
}

func TestVersionOneOpensAndIsSavedWhole(t *testing.T) {
	dir := open(t, stored(t))
	for range 2 {
		state, err := dir.Load()
		if err != nil || !reflect.DeepEqual(state, sample()) {
			t.Fatalf("got %+v, %v", state, err)
		}
		if err := dir.Save(state); err != nil {
			t.Fatal(err)
		}
	}
}

// testdata/v2 must never change either.
func TestVersionTwoOpensWhole(t *testing.T) {
	want := sample()
	want.Lineage = membership.Lineage{Confirmed: 2, Candidates: []membership.Incarnation{want.Ended}, Copied: true}
	want.View.Version, want.View.Vacancy, want.View.Members[0].Speaks = 2, true, 3
	want.View.Removed = []membership.Removal{{ID: 7, Incarnation: want.Ended}}
	text, err := os.ReadFile("testdata/v2/state.json")
	if err != nil {
		t.Fatal(err)
	}
	if state, _, err := decode(text); err != nil || !reflect.DeepEqual(state, want) {
		t.Errorf("got %+v, %v", state, err)
	}
}

func TestDamageIsNeverReadAsAnotherState(t *testing.T) {
	text := stored(t)
	for i := range text {
		flipped := append([]byte(nil), text...)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{text[:i], flipped} {
			if state, _, err := decode(damaged); err == nil && !reflect.DeepEqual(state, sample()) {
				t.Fatalf("damage at byte %d went unseen", i)
			}
		}
	}
}

func TestErrorsSayWhatToDo(t *testing.T) {
	for text, want := range map[string]string{"": "start the agent with --join", `{"version": 4}`: "upgrade"} {
		dir := open(t, []byte(text))
		if _, err := dir.Load(); err == nil || !strings.Contains(hint.Text(err), want) {
			t.Errorf("%q: %v", text, err)
		}
		if _, err := Open(dir.path); err == nil || !strings.Contains(err.Error(), "in use by another agent") {
			t.Errorf("opening it twice: %v", err)
		}
	}
}

func FuzzState(f *testing.F) {
	f.Add(stored(f))
	f.Add([]byte(`{"id":"1","view":{"epoch":1,"lease_ns":1000000000,"members":[{"id":"1"}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		// As a body under a true checksum, too, or little would get past that.
		for _, file := range [][]byte{text, sealState(text)} {
			if state, _, err := decode(file); err == nil {
				encoded, _ := encode(state)
				if again, _, err := decode(encoded); err != nil || !reflect.DeepEqual(state, again) {
					t.Errorf("%+v came back as %+v: %v", state, again, err)
				}
				membership.New(state, "", 1, 1).Tick(1)
			}
		}
	})
}

func sealState(body []byte) []byte {
	return fmt.Appendf(nil, `{"version":1,"crc32":%d,"state":%s}`, crc32.ChecksumIEEE(body), body)
}
