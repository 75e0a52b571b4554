package founding

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/membership"
)

var three = Terms{Size: 3, Lease: 2 * time.Second, Algorithm: "central"}

func founder(id membership.ID, name string) *Founder {
	return New(membership.State{ID: id, Name: name}, name+":7946", three)
}

func roundOf(founders ...*Founder) (round Round) {
	for _, f := range founders {
		round.Reports = append(round.Reports, f.Report())
	}
	return round
}

// agree has each founder store its agreement to the list of all.
func agree(t *testing.T, founders ...*Founder) {
	t.Helper()
	for _, f := range founders {
		step := f.Review(roundOf(founders...))
		if step.Agree == nil {
			t.Fatalf("%s does not agree: %+v", f.self.Name, step)
		}
		if f.Report().Agreed == step.Agree.Cluster {
			t.Fatalf("%s tells of an agreement that is not stored", f.self.Name)
		}
		f.Stored(step.Agree)
	}
}

func TestAllFoundWithOneView(t *testing.T) {
	a, b, c := founder(3, "a"), founder(2, "b"), founder(1, "c")
	agree(t, a, b, c)
	view := a.Review(roundOf(a, b, c)).Enter
	if view == nil || view.Check() != nil || len(view.Members) != 3 || view.Lease != three.Lease || view.Algorithm != three.Algorithm {
		t.Fatalf("the first view is %+v", view)
	}
	// It need not find itself, and may find another twice.
	if other := b.Review(roundOf(c, a, c)).Enter; !reflect.DeepEqual(view, other) {
		t.Fatalf("one founds with %+v, and another with %+v", view, other)
	}
}

func TestFounderWipedAfterAgreeingIsReplacedInTheList(t *testing.T) {
	a, b, c := founder(1, "a"), founder(2, "b"), founder(3, "c")
	agree(t, a, b, c)
	c = founder(4, "c")
	agree(t, a, b, c)
	if view := a.Review(roundOf(b, c)).Enter; view == nil || view.Named("c").ID != 4 {
		t.Fatalf("the first view is %+v", view)
	}
}

func TestClusterIsJoinedWhateverWasAgreed(t *testing.T) {
	a, b, c := founder(1, "a"), founder(2, "b"), founder(3, "c")
	agree(t, a, b, c)
	round := roundOf(b, c)
	round.Reports[1].View, round.Silence = &membership.View{Cluster: 9}, errors.New("d: no route")
	if step := a.Review(round); step.Enter != round.Reports[1].View {
		t.Fatalf("the step is %+v", step)
	}
}

func TestWaitNamesItsCauseAndTheNextStep(t *testing.T) {
	d := founder(4, "d").Report()
	for _, test := range []struct {
		change      func(*Round)
		cause, next string
	}{
		{func(r *Round) { r.Silence = errors.New("d: no route") }, "d: no route", "start those agents"},
		{func(r *Round) { r.Reports = r.Reports[:1] }, "leads to 2 (a, b)", "start the others"},
		{func(r *Round) { r.Reports = append(r.Reports, d) }, "leads to 4 (a, b, c, d)", "stop the surplus"},
		{func(r *Round) { r.Reports[0].Terms.Size = 5 }, "b at b:7946 would found with --bootstrap-expect 5", "same settings"},
		{func(r *Round) { r.Reports[0].Terms.Lease = time.Minute }, "--lease 1m0s", "same settings"},
		{func(r *Round) { r.Reports[0].Terms.Algorithm = "ra" }, "--algorithm ra", "same settings"},
		{func(r *Round) { r.Reports[0].Terms.Size = 0 }, "neither a cluster nor --bootstrap-expect", "same settings"},
		{func(r *Round) { r.Reports[0].Name = "c" }, "both named c", "--name"},
		{func(r *Round) { r.Reports[0].ID = 1 }, "copies of one data directory", "wipe both"},
		{func(r *Round) { r.Reports[1] = d }, "cluster of a, b, c, which may exist, and --join now leads to a, b, d", "bring the former back"},
		{func(r *Round) { r.Reports[1].Agreed = 0 }, "the agreement of c", "ralock status"},
	} {
		a, b, c := founder(1, "a"), founder(2, "b"), founder(3, "c")
		agree(t, a, b, c)
		round := roundOf(b, c)
		test.change(&round)
		step := a.Review(round)
		if step.Wait == nil || !strings.Contains(step.Wait.Error(), test.cause) || !strings.Contains(step.Wait.Error(), test.next) {
			t.Errorf("got %+v, want a wait with %q and %q", step, test.cause, test.next)
		}
	}
}
