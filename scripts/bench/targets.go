package main

import (
	"fmt"
	"math"

	"github.com/ralock/ralock/internal/bench"
)

// speedUps are the targets: how many times better than the best fault-tolerant
// peer ralock is meant to be. For handoff that is the gap, and otherwise the rate.
var speedUps = map[bench.Workload]map[*system]float64{
	bench.Repeat:    {viaAgent: 6, embedded: 100},
	bench.Fresh:     {viaAgent: 2, embedded: 3},
	bench.Contended: {viaAgent: 3, embedded: 4},
	bench.Crowded:   {viaAgent: 3, embedded: 4},
	bench.Spread:    {viaAgent: 4, embedded: 8},
	bench.Handoff:   {viaAgent: 3, embedded: 4},
}

// The other targets.
const (
	overOneRedis   = 2
	overEtcdctl    = 2
	maxAllocations = 2
	maxSkew        = 0.10
)

// measure is one way to rank results: the higher its merit, the better.
type measure struct {
	name  string
	merit func(bench.Result) float64
}

var (
	byRate = measure{"rate", func(r bench.Result) float64 { return r.Rate }}
	byGap  = measure{"gap", func(r bench.Result) float64 { return inverse(r.Gap.Seconds()) }}
	byP99  = measure{"p99", func(r bench.Result) float64 { return inverse(r.P99.Seconds()) }}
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

func (v *verdicts) judge(what, who, measured, target string, met bool) {
	v.add(what, who, measured, target, verdict(met))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func (v *verdicts) ratio(what, who string, ratio float64, peer string, target float64) {
	shown := math.Floor(ratio*10) / 10 // rounded down, so that a miss never reads as the target
	v.judge(what, who, fmt.Sprintf("%.1fx as fast as %s", shown, peer), fmt.Sprint(target, "x"), ratio >= target)
}

// beat judges ours against the best of the peers that qualify, if any ran.
func (v *verdicts) beat(w bench.Workload, results map[*system]bench.Result, ours *system, m measure, target float64, qualifies func(*system) bool) {
	best, merit := "", 0.0
	for _, peer := range among(results) {
		if !peer.ours && qualifies(peer) && m.merit(results[peer]) > merit {
			best, merit = peer.title, m.merit(results[peer])
		}
	}
	if merit > 0 {
		v.ratio(w.Name+": "+m.name, ours.key, m.merit(results[ours])/merit, best, target)
	}
}

func (s scores) targets() string {
	v := verdicts{table{{"Figure", "ralock", "Measured", "Target", "Verdict"}}}
	for _, w := range s.workloads() {
		results := s.results[w.Name]
		for _, ours := range among(results) {
			if !ours.ours {
				continue
			}
			m := byRate
			if w == bench.Handoff {
				m = byGap
			}
			v.beat(w, results, ours, m, speedUps[w][ours], func(peer *system) bool { return peer.tolerant })
			switch {
			case w == bench.Repeat && ours == viaAgent:
				v.beat(w, results, ours, byRate, overOneRedis, func(peer *system) bool { return peer == oneRedis })
			case w == bench.Repeat:
				// The rest of the process adds a few to millions of locks, hence the rounding.
				n := math.Round(s.allocations[ours]*100) / 100
				v.judge("repeat: allocations", ours.key, fmt.Sprintf("%.2f a lock", n), fmt.Sprint("at most ", maxAllocations), n <= maxAllocations)
			case w == bench.Contended || w == bench.Crowded:
				v.beat(w, results, ours, byP99, 1, func(peer *system) bool { return peer.tolerant && peer.inTurn })
				r := results[ours]
				v.judge(w.Name+": off share", ours.key, fmt.Sprintf("%.1f%%", 100*r.Skew), fmt.Sprintf("at most %.0f%%", 100*maxSkew), r.Rate > 0 && r.Skew <= maxSkew)
			}
		}
	}
	if ours, theirs := s.commands[viaAgent], s.commands[etcd]; ours > 0 && theirs > 0 {
		v.ratio("wrapping `true`: time", "`run`", theirs.Seconds()/ours.Seconds(), "`etcdctl lock`", overEtcdctl)
	}
	return v.String()
}
