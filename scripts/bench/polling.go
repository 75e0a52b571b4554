package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

// polling shows what --busy-poll gains and costs, on both sides of the
// rate at which it starts.
func polling(l *lab, r *report) error {
	clusters := []*cluster{{lab: l, algorithm: "ra"}, {lab: l, algorithm: "ra", flags: []string{"--busy-poll"}}}
	for _, c := range clusters {
		if err := c.grow(hosts); err != nil {
			return err
		}
	}
	held := func(w bench.Workload, hold time.Duration) bench.Workload {
		w.Hold = hold
		return w
	}
	t := table{{"Workload", "Locks/s", "With polling", "Gap p50", "With", "Busiest agent, of one core", "With"}}
	for _, w := range []bench.Workload{bench.Fresh, bench.Contended, held(bench.Repeat, 500*time.Microsecond), held(bench.Repeat, 2*time.Millisecond)} {
		var rates, gaps, loads []string
		for _, c := range clusters {
			result, load, err := c.measureLoad(w)
			if err != nil {
				return err
			}
			gap := "-"
			if w.Contends() {
				gap = bench.Time(result.Gap)
			}
			rates, gaps, loads = append(rates, bench.Count(result.Rate)), append(gaps, gap), append(loads, fmt.Sprintf("%.0f%%", 100*load))
		}
		t.add(slices.Concat([]string{w.About()}, rates, gaps, loads)...)
	}
	r.add("polling", t.String())
	return nil
}

// measureLoad runs w, and adds the share of a core that the busiest agent used.
func (c *cluster) measureLoad(w bench.Workload) (result bench.Result, load float64, err error) {
	before, err := c.spent()
	if err != nil {
		return result, 0, err
	}
	began := time.Now()
	if result, err = c.measure(w, client.Request{}, c.duration/2, c.rounds); err != nil {
		return result, 0, err
	}
	after, err := c.spent()
	for i := range after {
		load = max(load, float64(after[i]-before[i])/float64(time.Since(began)))
	}
	return result, load, err
}
