package main

import (
	"slices"
	"strings"
	"time"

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

// grid has a row for each system, and a column for each workload.
func (s scores) grid(title string, cell func(bench.Workload, bench.Result) string) table {
	workloads := s.workloads()
	if len(workloads) == 0 {
		return nil
	}
	t := table{{title}}
	for _, w := range workloads {
		t[0] = append(t[0], w.Name)
	}
	for _, sys := range among(s.results[workloads[0].Name]) {
		row := []string{sys.label()}
		for _, w := range workloads {
			row = append(row, cell(w, s.results[w.Name][sys]))
		}
		t.add(row...)
	}
	return t
}

func (s scores) summary() table {
	return s.grid("Locks a second", func(w bench.Workload, r bench.Result) string {
		if w == bench.Handoff {
			return bench.Time(r.Gap)
		}
		return bench.Count(r.Rate)
	})
}

// headline is the summary with the stall after a crash, and without the row that is no default.
func headline(summary table, crashes map[string]time.Duration) table {
	t := table{append(slices.Clone(summary[0]), "stall after a crash")}
	for _, row := range summary[1:] {
		if row[0] != acknowledged.title {
			t.add(append(slices.Clone(row), bench.Time(crashes[row[0]]))...)
		}
	}
	return t
}

func (s scores) cpu() table {
	return s.grid("CPU for a lock", func(_ bench.Workload, r bench.Result) string { return bench.Time(r.CPU) })
}

// fairness shows how the waiters of the most contended name fared.
func (s scores) fairness() table {
	w, t := bench.Crowded, table{{"crowded", "Median wait", "99th percentile", "Off share", "New holder"}}
	for _, sys := range among(s.results[w.Name]) {
		cells := w.Cells(s.results[w.Name][sys])
		t.add(sys.label(), cells[1], cells[2], cells[4], cells[5])
	}
	return t
}

var commandTitles = map[*system]string{viaAgent: "`ralock run`", viaTLS: "`ralock run --server`", etcd: "`etcdctl lock`"}

func (s scores) wrapping() table {
	t := table{{"Wrapping `true`", "Median"}}
	for _, sys := range among(s.commands) {
		t.add(commandTitles[sys], bench.Time(s.commands[sys]))
	}
	return t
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
	return strings.Join(tables, "\n\n")
}
