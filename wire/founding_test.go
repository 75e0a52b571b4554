package wire

import (
	"errors"
	"reflect"
	"sync/atomic"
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
		if got, err := ask(t, newEnd(t, asker, key), addr); err != nil || got != want {
			t.Errorf("%+v got %+v, %v", asker, got, err)
		}
	}
	if _, err := ask(t, newEnd(t, Identity{ID: 2}, NewKey()), addr); !errors.Is(err, ErrWrongKey) {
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
	got, err := ask(t, newEnd(t, Identity{ID: 2}, key), addr)
	if err != nil || got.View == nil || got.View.Cluster != 7 || !reflect.DeepEqual(got.View.Members, want.View.Members) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func ask(t *testing.T, from *end, addr string) (founding.Report, error) {
	inquiry := from.Inquire()
	defer inquiry.Close()
	return inquiry.Ask(t.Context(), addr)
}

// counting gives another report each time.
type counting struct {
	*end
	asked atomic.Uint64
}

func (c *counting) Report() founding.Report {
	return founding.Report{Agreed: membership.ID(c.asked.Add(1))}
}

func TestAnInquiryGetsNewReportsOnOneConnectionAndRemakesIt(t *testing.T) {
	key := NewKey()
	e := newEnd(t, Identity{ID: 1}, key)
	e.mu.Lock()
	e.handler = &counting{end: e}
	e.mu.Unlock()
	addr, inquiry := e.identity().Addr, newEnd(t, Identity{ID: 2}, key).Inquire()
	defer inquiry.Close()
	round := func(want membership.ID) *greeted {
		if got, err := inquiry.Ask(t.Context(), addr); err != nil || got.Agreed != want {
			t.Fatalf("round %d got %+v, %v", want, got, err)
		}
		return inquiry.kept[addr]
	}
	first := round(1)
	if round(2) != first {
		t.Error("the second round made a new connection")
	}
	first.socket.Close()
	round(3)
}
