package main

import (
	"slices"
	"strings"

	"github.com/ralock/ralock/internal/bench"
)

// among returns the systems that have a figure, in their usual order.
func among[V any](figures map[*system]V) []*system {
	return slices.DeleteFunc(slices.Clone(systems), func(s *system) bool {
		_, ok := figures[s]
		return !ok
	})
}

// label marks the systems that are there only for reference.
func (s *system) label() string {
	if s.tolerant {
		return s.title
	}
	return s.title + "†"
}

func (s scores) workloads() []bench.Workload {
	return slices.DeleteFunc(slices.Clone(bench.Standard), func(w bench.Workload) bool { return len(s.results[w.Name]) == 0 })
}

// summary has a row for each system, and one figure for each workload.
func (s scores) summary() string {
	workloads := s.workloads()
	if len(workloads) == 0 {
		return ""
	}
	t := table{{"Locks a second"}}
	for _, w := range workloads {
		if w == bench.Handoff {
			w.Name += " gap"
		}
		t[0] = append(t[0], w.Name)
	}
	for _, sys := range among(s.results[workloads[0].Name]) {
		row := []string{sys.label()}
		for _, w := range workloads {
			if r := s.results[w.Name][sys]; w == bench.Handoff {
				row = append(row, bench.Time(r.Gap))
			} else {
				row = append(row, bench.Count(r.Rate))
			}
		}
		t.add(row...)
	}
	return t.String()
}

func (s scores) details() string {
	var tables []string
	for _, w := range s.workloads() {
		t := table{append([]string{w.Name}, bench.Columns...)}
		for _, sys := range among(s.results[w.Name]) {
			t.add(append([]string{sys.label()}, w.Cells(s.results[w.Name][sys])...)...)
		}
		tables = append(tables, t.String())
	}
	if len(s.commands) > 0 {
		t := table{{"Wrapping `true`", "Time p50"}}
		for _, sys := range among(s.commands) {
			t.add(map[*system]string{viaAgent: "`ralock run`", etcd: "`etcdctl lock`"}[sys], bench.Time(s.commands[sys]))
		}
		tables = append(tables, t.String())
	}
	return strings.Join(tables, "\n\n")
}
