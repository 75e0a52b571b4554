package wire

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
)

type reporting struct {
	*end
	report founding.Report
}

func (r reporting) Report() founding.Report { return r.report }

func newReporting(t *testing.T, self Identity, key string, report founding.Report) *end {
	e := newEnd(t, self, key)
	e.mu.Lock() // which its goroutines take before they use the handler
	defer e.mu.Unlock()
	e.handler = reporting{e, report}
	return e
}

func TestFounderGivesItsReportAndTakesNoLink(t *testing.T) {
	key := NewKey()
	want := founding.Report{ID: 1, Name: "a", Addr: "a:1", Terms: founding.Terms{Size: 3, Lease: time.Second, Algorithm: "ra"}, Agreed: 7}
	addr := newReporting(t, Identity{ID: 1}, key, want).identity().Addr
	for _, asker := range []Identity{{ID: 2}, {ID: 1}} {
		if got, err := newEnd(t, asker, key).AskReport(t.Context(), addr); err != nil || got != want {
			t.Errorf("%+v got %+v, %v", asker, got, err)
		}
	}
	if _, err := newEnd(t, Identity{ID: 2}, NewKey()).AskReport(t.Context(), addr); !errors.Is(err, ErrWrongKey) {
		t.Errorf("a stranger got %v", err)
	}
	if err := newEnd(t, Identity{Cluster: 7, ID: 2}, key).Introduce(addr); err == nil {
		t.Error("a member made a link to a founder")
	}
}

func TestMemberGivesAFounderItsView(t *testing.T) {
	key := NewKey()
	want := founding.Report{ID: 1, View: &membership.View{Cluster: 7, Epoch: 2, Lease: time.Second, Members: []membership.Member{{ID: 1}}}}
	addr := newReporting(t, Identity{Cluster: 7, ID: 1}, key, want).identity().Addr
	got, err := newEnd(t, Identity{ID: 2}, key).AskReport(t.Context(), addr)
	if err != nil || got.View == nil || got.View.Cluster != 7 || !reflect.DeepEqual(got.View.Members, want.View.Members) {
		t.Errorf("got %+v, %v", got, err)
	}
}
