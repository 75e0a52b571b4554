package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/ralock/ralock/internal/bench"
)

// speedUps are the targets: how many times better than the best fault-tolerant
// peer ralock is meant to be. For handoff that is the gap, and otherwise the rate.
var speedUps = map[bench.Workload]map[*system]float64{
	bench.Repeat:    {viaAgent: 10, embedded: 250, viaTLS: 6},
	bench.Fresh:     {viaAgent: 3, embedded: 4, viaTLS: 2},
	bench.Contended: {viaAgent: 5, embedded: 6, viaTLS: 3},
	bench.Crowded:   {viaAgent: 20, embedded: 25, viaTLS: 15},
	bench.Spread:    {viaAgent: 10, embedded: 15, viaTLS: 6},
	bench.Handoff:   {viaAgent: 2.5, embedded: 4, viaTLS: 2},
}

// The other targets, also as how many times better.
const (
	cpuSaving   = 3
	overEtcdctl = 1.5
)

// measure is one way to rank results: the higher its merit, the better.
type measure struct {
	name  string
	merit func(bench.Result) float64
}

var (
	byRate = measure{"rate", func(r bench.Result) float64 { return r.Rate }}
	byGap  = measure{"gap", func(r bench.Result) float64 { return inverse(r.Gap.Seconds()) }}
	byCPU  = measure{"CPU", func(r bench.Result) float64 { return inverse(r.CPU.Seconds()) }}
)

// inverse gives no merit to a time that was not measured.
func inverse(seconds float64) float64 {
	if seconds == 0 {
		return 0
	}
	return 1 / seconds
}

// verdicts is a table of figures beside their targets.
type verdicts struct{ table }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func (v *verdicts) ratio(what, who string, ratio float64, peer string, target float64) {
	shown := math.Floor(ratio*100) / 100 // rounded down, so that a miss never reads as the target
	v.add(what, who, fmt.Sprintf("%.2fx %s", shown, peer), fmt.Sprint(target, "x"), verdict(ratio >= target))
}

// beat judges ours against the best of some peers, if any of them ran.
func (v *verdicts) beat(w bench.Workload, results map[*system]bench.Result, ours *system, m measure, target float64, peers ...*system) {
	best, merit := "", 0.0
	for _, peer := range peers {
		if m.merit(results[peer]) > merit {
			best, merit = peer.title, m.merit(results[peer])
		}
	}
	if merit > 0 {
		v.ratio(w.Name+": "+m.name, ours.key, m.merit(results[ours])/merit, best, target)
	}
}

func (v *verdicts) judge(w bench.Workload, results map[*system]bench.Result, ours *system) {
	tolerant := slices.DeleteFunc(slices.Clone(systems), func(s *system) bool { return s.ours || !s.tolerant })
	speed := byRate
	if w == bench.Handoff {
		speed = byGap
	}
	if ours == acknowledged {
		v.beat(w, results, ours, speed, 1, redlock)
	} else {
		v.beat(w, results, ours, speed, speedUps[w][ours], tolerant...)
	}
	v.beat(w, results, ours, byCPU, cpuSaving, tolerant...)
	if ours == viaAgent && w != bench.Handoff {
		lead := 1.0
		if w == bench.Repeat || w == bench.Spread {
			lead = 2
		}
		v.beat(w, results, ours, byRate, lead, oneRedis, postgres)
	}
}

func (s scores) targets() string {
	v := verdicts{table{{"Figure", "ralock", "Times better than", "Target", "Verdict"}}}
	for _, w := range s.workloads() {
		for _, ours := range among(s.results[w.Name]) {
			if ours.ours {
				v.judge(w, s.results[w.Name], ours)
			}
		}
	}
	for _, ours := range among(s.commands) {
		if theirs := s.commands[etcd]; ours.ours && theirs > 0 {
			v.ratio("`run`: time", ours.key, theirs.Seconds()/s.commands[ours].Seconds(), "`etcdctl lock`", overEtcdctl)
		}
	}
	return v.String()
}
