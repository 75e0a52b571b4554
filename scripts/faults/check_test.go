package main

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func writer(start, end time.Duration, token uint64) span {
	return span{Name: "a", Start: start, End: end, Token: token}
}
func reader(start, end time.Duration) span {
	return span{Name: "a", Start: start, End: end, Shared: true}
}
func oneOfTwo(start, end time.Duration, slot int) span {
	return span{Name: "a", Start: start, End: end, Limit: 2, Slot: slot}
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		history []span
		legal   bool
	}{
		"writers in turn":          {[]span{writer(1, 2, 1), writer(3, 4, 9)}, true},
		"readers together":         {[]span{reader(1, 5), reader(2, 4), writer(6, 7, 1)}, true},
		"within the limit":         {[]span{oneOfTwo(1, 9, 0), oneOfTwo(2, 3, 1), oneOfTwo(4, 5, 1)}, true},
		"different names":          {[]span{writer(1, 5, 7), {Name: "b", Start: 2, End: 3, Token: 1}}, true},
		"writers overlap":          {[]span{writer(1, 4, 1), writer(3, 5, 2)}, false},
		"writer inside a writer":   {[]span{writer(1, 9, 1), writer(3, 3, 2)}, false},
		"reader joins a writer":    {[]span{writer(1, 4, 1), reader(3, 5)}, false},
		"writer joins a reader":    {[]span{reader(1, 9), reader(2, 3), writer(4, 5, 1)}, false},
		"over the limit":           {[]span{oneOfTwo(1, 9, 0), oneOfTwo(2, 9, 1), oneOfTwo(4, 5, 2)}, false},
		"two in one slot":          {[]span{oneOfTwo(1, 9, 1), oneOfTwo(2, 3, 1)}, false},
		"set after a writer":       {[]span{writer(1, 2, 1), {Name: "b", Also: []string{"a"}, Start: 3, End: 4, Token: 2}}, true},
		"set joins a writer":       {[]span{writer(1, 5, 1), {Name: "b", Also: []string{"a"}, Start: 3, End: 4, Token: 2}}, false},
		"writer joins a limit":     {[]span{oneOfTwo(1, 4, 0), writer(3, 5, 1)}, false},
		"token repeats":            {[]span{writer(1, 2, 5), writer(3, 4, 5)}, false},
		"token falls past readers": {[]span{writer(1, 2, 5), reader(3, 4), writer(5, 6, 4)}, false},
		"no token":                 {[]span{writer(1, 2, 0)}, false},
		"token too big for JSON":   {[]span{writer(1, 2, 1<<53)}, false},
	} {
		if violations := check(c.history); (len(violations) == 0) != c.legal {
			t.Errorf("%s: got %v, want legal = %v", name, violations, c.legal)
		}
	}
}

func TestCheckFindsOneFlawInALongHistory(t *testing.T) {
	var sound []span
	for i := range time.Duration(1000) {
		sound = append(sound, writer(10*i, 10*i+8, uint64(i+1)))
	}
	if violations := check(sound); len(violations) > 0 {
		t.Fatal(violations)
	}
	r := rand.New(rand.NewPCG(1, 1))
	for name, plant := range map[string]func(a, b *span){
		"overlap of a nanosecond": func(a, b *span) { a.End = b.Start + 1 },
		"swapped tokens":          func(a, b *span) { a.Token, b.Token = b.Token, a.Token },
	} {
		for range 5 {
			history, i := slices.Clone(sound), 1+r.IntN(len(sound)-1)
			plant(&history[i-1], &history[i])
			if v := check(history); len(v) != 1 || v[0].culprit.Start != history[i].Start {
				t.Errorf("%s at %d: got %v", name, i, v)
			}
		}
	}
}

func TestHistoryEndsASpanOnlyOnceItsHolderIsGone(t *testing.T) {
	for _, gone := range []bool{true, false} {
		var h history
		killed := false
		h.enter(&span{Name: "a", Token: 1}, func() bool { return killed })
		killed = gone
		h.enter(&span{Name: "a", Token: 2}, func() bool { return false })
		time.Sleep(time.Microsecond)
		if v := check(h.spans()); (len(v) == 0) != gone {
			t.Errorf("first holder gone = %v: got %v", gone, v)
		}
	}
}

func TestCheckPeriods(t *testing.T) {
	at := func(periods float64) time.Time { return time.Unix(0, int64(periods*float64(period))) }
	job := func(launched, started float64) span {
		return span{Style: periodicJob, Launched: at(launched), Wall: at(started), Start: time.Duration(100 * started)}
	}
	for name, c := range map[string]struct {
		history []span
		repeats int
	}{
		"one in each":              {[]span{job(1.1, 1.2), job(2.1, 2.2)}, 0},
		"two in one":               {[]span{job(1.1, 1.2), job(1.7, 1.8)}, 1},
		"one waited into the next": {[]span{job(1.9, 2.5), job(2.1, 2.2)}, 0},
		"three in two":             {[]span{job(1.1, 1.2), job(1.9, 2.5), job(2.1, 2.2)}, 1},
		"other holders":            {[]span{writer(1, 2, 1), writer(3, 4, 2)}, 0},
	} {
		if repeats := checkPeriods(c.history); len(repeats) != c.repeats {
			t.Errorf("%s: got %v", name, repeats)
		}
	}
}
