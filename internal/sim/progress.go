package sim

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// demandProgress checks that locks work again within 1.2 leases and a second,
// that every waiter is served, and that of simultaneous tries exactly one wins.
func (t *trial) demandProgress() {
	var probes []*job
	for _, h := range t.running() {
		probes = append(probes, h.lock(ipc.Request{Name: "probe"}, 0))
	}
	// A job is owed nothing by an agent that has begun to stop, or has lost touch with it.
	served := func(jobs []*job) func() bool {
		return func() bool {
			return !slices.ContainsFunc(jobs, func(j *job) bool {
				if j.kind == roamer {
					return !j.done
				}
				return !j.done && j.isUp() && !(j.atAgent().State == core.Parked && j.host.site.Wish() != membership.Serve)
			})
		}
	}
	limit := t.longest*12/10 + time.Second
	if t.theme == wiping {
		limit *= 2 // the host that was wiped waits for its old self to be removed
	}
	// A host that has been suspended more than once must first serve its probation.
	strikes := func(j *job) int { return t.judge.suspensions[j.host.index] }
	inTime := t.runUntil(limit, func() bool {
		return served(slices.DeleteFunc(slices.Clone(probes), func(j *job) bool { return strikes(j) > 1 }))()
	})
	var probation time.Duration
	for _, j := range probes {
		probation = max(probation, membership.Probation(strikes(j))*11/10)
	}
	if !inTime || !t.runUntil(limit+probation, served(probes)) {
		t.stalled("a free lock was not granted in time", probes)
	}
	if !t.runUntil(20*t.longest+probation, func() bool {
		for _, j := range t.jobs {
			j.work = 0
			if j.entered {
				j.finish(ipc.Done)
			}
		}
		t.endOpenRecords()
		return served(t.jobs)()
	}) {
		t.stalled("a waiter was never served", t.jobs)
	}

	t.runUntil(2*t.longest+time.Minute, func() bool {
		return !slices.ContainsFunc(t.running(), func(h *host) bool {
			problem, _ := h.site.Problem(h.clock())
			return problem != ""
		})
	})
	var tries []*job
	for _, h := range t.running() {
		tries = append(tries, h.lock(ipc.Request{Name: "try", Try: true}, time.Hour))
	}
	t.runUntil(2*t.longest, func() bool { return !slices.ContainsFunc(tries, func(j *job) bool { return !j.done && !j.entered }) })
	if busy := slices.DeleteFunc(slices.Clone(tries), func(j *job) bool { return j.refusal != ipc.Busy }); len(busy) != len(tries)-1 ||
		!slices.ContainsFunc(tries, func(j *job) bool { return j.entered }) {
		t.stalled("simultaneous tries did not have exactly one winner, with the rest busy", tries)
	}
}

func (t *trial) stalled(what string, jobs []*job) {
	for _, h := range t.running() {
		problem, _ := h.site.Problem(h.clock())
		t.tracef("%v: %q", h, problem)
	}
	for _, j := range jobs {
		if !j.done {
			t.tracef("%v is in state %d", j, j.atAgent().State)
		}
	}
	t.failf("%s", what)
}
