package history

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/membership"
)

const day = 24 * time.Hour

func run(name string, at time.Duration, outcome Outcome) Line {
	return Line{ID: uint64(at), Name: name, Start: Start{Order: at.Microseconds()}, Report: Report{Outcome: outcome}}
}

func (t *Table) runsOf(name string) (lines []Line) {
	found := t.Find(func(n string) bool { return n == name })
	slices.SortFunc(found, NewestFirst)
	for _, l := range found {
		lines = append(lines, *l)
	}
	return lines
}

func TestReportsMergeInAnyOrder(t *testing.T) {
	report := func(host string, attempt uint64, outcome Outcome) Line {
		return Line{
			ID: 1, Name: "job", Start: Start{Order: int64(attempt), Host: host, Resumed: attempt > 1},
			Report: Report{Attempt: attempt, Outcome: outcome},
		}
	}
	started, left, resumed := report("a", 1, Running), report("a", 1, Lost), report("b", 2, Running)
	for want, reports := range map[Outcome][]Line{
		Running: {started, left, resumed},
		Done:    {started, left, resumed, report("b", 2, Done), report("c", 3, Lost)},
		Lost:    {started, resumed, report("b", 2, Lost)},
	} {
		for range 50 {
			rand.Shuffle(len(reports), reflect.Swapper(reports))
			var table Table
			for _, l := range reports {
				table.Add(l)
			}
			if got := table.runsOf("job"); len(got) != 1 || got[0].Outcome != want || got[0].Host != "a" {
				t.Fatalf("%+v\nmerge to %+v, not one %s run on a", reports, got, want)
			}
		}
	}
}

func TestARunIsLostWithItsMembersLease(t *testing.T) {
	first, second := membership.Incarnation{Start: 1}, membership.Incarnation{Start: 2}
	lessee := membership.Lessee{ID: 7, Incarnation: first}
	l := Line{Report: Report{Lessee: lessee, Epoch: 5, Outcome: Running}}
	view := func(epoch uint64, state membership.MemberState, i membership.Incarnation, predecessors ...membership.Lessee) *membership.View {
		return &membership.View{Epoch: epoch, Members: []membership.Member{{ID: 7, State: state, Incarnation: i}}, Predecessors: predecessors}
	}
	for why, test := range map[string]struct {
		view *membership.View
		want Outcome
	}{
		"active":          {view(5, membership.Active, first), Running},
		"suspended":       {view(6, membership.Suspended, first), Running},
		"a predecessor":   {view(6, membership.Active, second, lessee), Running},
		"an earlier view": {view(4, membership.Down, first), Running},
		"down":            {view(6, membership.Down, first), Lost},
		"restarted":       {view(7, membership.Active, second), Lost},
	} {
		if got := l.OutcomeIn(test.view); got != test.want {
			t.Errorf("%s: %s", why, got)
		}
	}
}

func TestANameKeepsItsLastRunsAndItsLastSuccess(t *testing.T) {
	var table Table
	for _, i := range rand.Perm(100) {
		outcome := Failed
		if i < 10 {
			outcome = Done
		}
		table.Add(run("job", time.Duration(i)*time.Second, outcome))
	}
	got := table.runsOf("job")
	if len(got) != RunsPerName+1 || got[0].Order != 99e6 || got[RunsPerName-1].Order != 80e6 || table.LastSuccess("job").Order != 9e6 {
		t.Errorf("kept %+v", got)
	}
}

func TestFloodsSpareNightlyJobs(t *testing.T) {
	for flood, test := range map[string]struct {
		name   func(int) string
		nights int
	}{
		"one busy name":       {func(int) string { return "busy" }, 1},
		"numbered names":      {func(i int) string { return fmt.Sprint("ci/build-", i) }, 1},
		"names like the jobs": {func(i int) string { return fmt.Sprint("backup/tmp", i) }, 2},
		"names without digit": {letters, 2},
	} {
		var table Table
		nightly := []string{"ci/report", "backup/db1", "backup/db2"}
		for _, name := range nightly {
			for night := range test.nights {
				table.Add(run(name, time.Duration(night)*day, Done))
			}
		}
		const passing = 2 * MaxNames
		for i := range passing {
			table.Add(run(test.name(i), 2*day+time.Duration(i)*time.Second, Done))
		}
		for _, name := range nightly {
			if len(table.runsOf(name)) != test.nights {
				t.Errorf("%s pushed out %s", flood, name)
			}
		}
		if len(table.names) > MaxNames+spareNames || len(table.runsOf(test.name(passing-1))) == 0 {
			t.Errorf("%s: %d names, or not the newest", flood, len(table.names))
		}
	}
}

func letters(i int) string {
	return strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(i))
}

func TestJobsThatRunNoMoreMakeRoom(t *testing.T) {
	var table Table
	for i := range MaxNames + spareNames {
		table.Add(run(letters(i), 0, Done))
		table.Add(run(letters(i), day, Done))
	}
	table.Add(run("new", 100*day, Done))
	if len(table.names) != MaxNames || len(table.runsOf("new")) != 1 {
		t.Errorf("%d names, and the new one has %d runs", len(table.names), len(table.runsOf("new")))
	}
}

func TestBytesAreBounded(t *testing.T) {
	var table Table
	table.Add(run("nightly", 0, Done))
	also := JoinNames(slices.Repeat([]string{strings.Repeat("a", 1000)}, 200))
	for i := range 40_000 {
		l := run(fmt.Sprint("long-", i/RunsPerName), time.Duration(i)*time.Millisecond, Done)
		l.Also = also
		table.Add(l)
	}
	if len(also) > maxAlso || table.bytes > MaxBytes || table.Len() == 40_001 || len(table.journal) > 2*table.Len() || len(table.runsOf("nightly")) != 1 {
		t.Errorf("%d bytes in %d lines, and %d in the journal", table.bytes, table.Len(), len(table.journal))
	}
}

func TestACursorMissesNothing(t *testing.T) {
	var source, follower Table
	var had Cursor
	for i := range 5000 {
		source.Add(run(fmt.Sprint(rand.N(5)), time.Duration(rand.N(i/10+1))*time.Second, []Outcome{Running, Done}[rand.N(2)]))
		if rand.N(50) == 0 || i == 4999 {
			for place, l := range source.Since(had) {
				follower.Add(*l)
				had = place
			}
		}
	}
	for name := range source.names {
		if !slices.Equal(source.runsOf(name), follower.runsOf(name)) {
			t.Errorf("%+v\nbecame\n%+v", source.runsOf(name), follower.runsOf(name))
		}
	}
}

func TestAClockThatIsAheadPinsNothing(t *testing.T) {
	const year = int64(365 * day / time.Microsecond)
	var wrong, right Clock
	first := wrong.Next(year + 100)
	right.Observe(first, 100)
	second := right.Next(150)
	wrong.Observe(second, 160) // it has been put right
	if third := wrong.Next(160); second != first+50 || third <= second {
		t.Errorf("readings %d, %d, %d", first, second, third)
	}
}

func TestDamagedAndForeignTextIsRefused(t *testing.T) {
	l := run("a \"name\" <é>", time.Second, Failed)
	l.Also, l.ExitStatus = JoinNames([]string{"b", "c d"}), 3
	text := bytes.TrimSuffix(l.Append(nil, 1), []byte("\n"))
	if got, ok := Parse(text, 1); !ok || got != l || !slices.Equal(got.AlsoNames(), []string{"b", "c d"}) {
		t.Fatalf("%s reads as %+v", text, got)
	}
	if _, ok := Parse(text, 2); ok {
		t.Error("another cluster reads it")
	}
	for i := range text {
		damaged := slices.Clone(text)
		damaged[i] ^= 1
		_, flipped := Parse(damaged, 1)
		_, cut := Parse(text[:i], 1)
		if flipped || cut {
			t.Errorf("damage at byte %d passes", i)
		}
	}
}
