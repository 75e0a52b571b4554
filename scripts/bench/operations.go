package main

import (
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/bench"
)

// timings collects several times for each operation, in order of first appearance.
type timings struct {
	order []string
	times map[string][]time.Duration
}

func (t *timings) add(operation string, took time.Duration) {
	if t.times[operation] == nil {
		t.order = append(t.order, operation)
	}
	t.times[operation] = append(t.times[operation], took)
}

// operations times what an operator does, on three agents.
func operations(l *lab, r *report) error {
	c, err := newCluster(l, "ra", hosts, 0)
	times := &timings{times: map[string][]time.Duration{}}
	for i := 0; i < l.rounds && err == nil; i++ {
		err = comeAndGo(c, times)
	}
	if err != nil {
		return err
	}
	t := table{{"Operation", "Median"}}
	for _, operation := range times.order {
		t.add(operation, bench.Time(bench.Median(times.times[operation])))
	}
	r.add("operations", t.String())
	return nil
}

func comeAndGo(c *cluster, times *timings) error {
	err := c.aside(func(l *lab) error {
		lone, err := newCluster(l, "ra", 1, 0)
		if err == nil {
			times.add("Start a founder, until it can grant", lone.agents[0].startUp)
		}
		return err
	})
	if err != nil {
		return err
	}
	a, err := c.add()
	if err != nil {
		return err
	}
	times.add("Start and join a fourth agent, until it can grant", a.startUp)

	began := time.Now()
	a.Stop(syscall.SIGTERM)
	times.add("Stop it with SIGTERM", time.Since(began))
	if err := c.boot(a); err != nil {
		return err
	}
	times.add("Start it again, until it can grant", a.startUp)

	took, err := timeCommand(a.Command("leave"))
	if err != nil {
		return err
	}
	times.add("`ralock leave`", took)
	return c.grow(hosts) // waits for the rest to agree
}
