package main

import (
	"cmp"
	"slices"
	"time"
)

// period is what a periodicJob gives to --once-per.
const period = 3 * time.Second

func periodAt(t time.Time) int64 { return t.UnixNano() / int64(period) }

// checkPeriods returns the periodic jobs that started though their period was done. A job's
// period is one of those from its launch to its start, so each must find one to itself.
func checkPeriods(history []span) (repeats []span) {
	jobs := slices.DeleteFunc(slices.Clone(history), func(s span) bool { return s.Style != periodicJob })
	slices.SortFunc(jobs, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
	taken := map[int64]bool{}
	for _, job := range jobs {
		own := periodAt(job.Launched)
		for taken[own] {
			own++
		}
		if own > periodAt(job.Wall) {
			repeats = append(repeats, job)
		} else {
			taken[own] = true
		}
	}
	return repeats
}
