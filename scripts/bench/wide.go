package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

var algorithms = []string{"ra", "central"}

var wideParts = []struct {
	name string
	run  func(*lab, *report) error
}{{"kinds", kinds}, {"polling", polling}, {"features", features}, {"operations", operations}, {"scale", scale}, {"delay", delay}}

func widePartNames() (names []string) {
	for _, part := range wideParts {
		names = append(names, part.name)
	}
	return names
}

func wide(l *lab, r *report) error {
	for _, part := range wideParts {
		if slices.Contains(l.parts, part.name) {
			log.Print("measuring ", part.name)
			if err := l.aside(func(l *lab) error { return part.run(l, r) }); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

// kinds times each kind of lock on three agents.
func kinds(l *lab, r *report) error {
	c, err := newCluster(l, "ra", hosts, 0)
	if err != nil {
		return err
	}
	t := table{{"Kind"}}
	workloads := []bench.Workload{bench.Repeat, bench.Fresh, bench.Crowded}
	for _, w := range workloads {
		t[0] = append(t[0], w.Name+", locks/s", "Wait p50")
	}
	for _, kind := range []struct {
		title   string
		request client.Request
	}{
		{"Exclusive", client.Request{}},
		{"Shared", client.Request{Shared: true}},
		{"Try, until it wins", client.Request{Try: true}},
		{"Semaphore of 4", client.Request{Limit: 4}},
	} {
		row := []string{kind.title}
		for _, w := range workloads {
			if w.Limit = cmp.Or(kind.request.Limit, 1); kind.request.Shared {
				w.Limit = w.Clients
			}
			result, err := c.measure(w, kind.request, l.duration/2, l.rounds)
			if err != nil {
				return fmt.Errorf("%s: %w", kind.title, err)
			}
			row = append(row, bench.Count(result.Rate), bench.Time(result.P50))
		}
		t.add(row...)
	}
	r.add("kinds", t.String())
	return nil
}
