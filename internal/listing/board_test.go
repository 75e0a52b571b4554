package listing

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
)

func TestARowSurvivesItsLineAndLaterColumns(t *testing.T) {
	want := Row{
		Kind: Waiter, Hosts: []string{"a", "b"}, Key: Key{"n é", 1<<64 - 1, 2, `"o"`}, Host: "h", User: "u", Command: "c", Label: `"l"`,
		Mode: Limited, Kept: "k", PID: 3, Limit: 4, Slot: 5, Token: 6, Age: 7, Expires: 8, Owner: "o", Unfinished: true,
	}
	line := strings.TrimSuffix(string(want.Append(nil)), "\n")
	var got Row
	if err := got.Parse(line + "\tnew"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got.Parse(line[:len(line)/2]) == nil {
		t.Error("half a line was taken")
	}
}

func TestCrossedNewsNeverShowsConflictingHolders(t *testing.T) {
	type step struct {
		host  byte // which is also the member
		kind  Kind // or none, for word that nothing has changed
		mode  string
		token uint64
		slot  int
		shown string
	}
	for name, steps := range map[string][]step{
		"a release is late": {
			{'a', Holder, Exclusive, 1, 0, "a"}, {'b', Holder, Exclusive, 2, 0, "b"}, {'b', Freed, Exclusive, 2, 0, ""}, {host: 'a'},
		},
		"an entry is late": {
			{'b', Holder, Exclusive, 2, 0, "b"}, {'a', Holder, Exclusive, 1, 0, "b"}, {'a', Freed, Exclusive, 1, 0, "b"},
		},
		"a reader's release is late": {
			{'a', Holder, Shared, 0, 0, "a"}, {'c', Holder, Shared, 0, 0, "ac"}, {'b', Holder, Exclusive, 2, 0, "b"}, {'b', Freed, Exclusive, 2, 0, ""},
		},
		"a reader's entry is late": {
			{'b', Holder, Exclusive, 2, 0, "b"}, {'a', Holder, Shared, 0, 0, "a"}, {'a', Freed, Shared, 0, 0, ""}, {host: 'b', shown: "b"},
		},
		"a slot changes hands": {
			{'a', Holder, Limited, 0, 0, "a"}, {'b', Holder, Limited, 0, 1, "ab"}, {'c', Holder, Limited, 0, 0, "bc"},
		},
	} {
		board, now := NewBoard(), clock.Time(0)
		for i, s := range steps {
			now = now.Add(time.Second)
			if s.kind == "" {
				board.Heard(uint64(s.host))
			} else {
				board.Post(uint64(s.host), &Row{Kind: s.kind, Key: Key{Name: "x", ID: 1}, Host: string(s.host), Mode: s.mode, Token: s.token, Slot: s.slot}, now)
			}
			text, _ := board.Render(nil, now)
			shown := ""
			for line := range strings.Lines(text) {
				var r Row
				_ = r.Parse(strings.TrimSuffix(line, "\n"))
				shown += r.Host
			}
			if shown != s.shown {
				t.Errorf("%s, step %d: shown %q, want %q", name, i, shown, s.shown)
			}
		}
	}
}

func TestARecordPassesForItsRunWhileTheirNewsMayCross(t *testing.T) {
	claim := Row{Kind: Holder, Key: Key{Name: "job", ID: 1, Hold: "h"}, Mode: Exclusive, Token: 7}
	record, freed := claim, claim
	record.ID, record.Kept, record.Unfinished = 0, "hold-on-failure", true
	freed.Kind = Freed

	b, now := NewBoard(), clock.Time(time.Hour)
	b.Post(Ledger, &record, now)
	_, running := b.Render(nil, now)
	for _, news := range []*Row{&claim, &freed} {
		b.Post(1, news, now)
		if text, digest := b.Render(nil, now); digest != running {
			t.Errorf("after %s, it shows %q", news.Kind, text)
		}
		now = now.Add(time.Minute)
	}
	if text, _ := b.Render(nil, b.NextChange()); !strings.Contains(text, record.Kept) {
		t.Errorf("in the end, it shows %q", text)
	}
	b.Post(Ledger, &Row{Kind: Freed, Key: Key{Name: "job"}}, now)
	if b.Size() != 0 {
		t.Error("the record stays")
	}
}
