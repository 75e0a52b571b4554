package sim

import (
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

func (t *trial) scheduleClients(length time.Duration) {
	bursts := 3
	if t.theme == calm {
		bursts, t.net.spikes = 6, 5*t.net.latency
	}
	for range bursts {
		at, spread := t.upTo(length), pick[time.Duration](t.World, 3, 30)*t.net.latency
		if t.theme != calm && t.theme != rolling && t.oneIn(3) { // chance alone seldom puts a fault inside a burst
			t.during(at+t.upTo(spread), func() { t.fault(pick(t.World, t.hosts...)) })
		}
		for range 2 + t.rand.IntN(4*bursts) {
			t.during(at+t.upTo(spread), func() { t.startJob(pick(t.World, "a", "a", "b"), t.upTo(3*t.net.latency)) })
		}
	}
	for i := t.rand.IntN(5); t.records && i > 0; i-- {
		t.during(t.upTo(length), func() {
			t.startOwner(pick(t.World, "a", "long", "d", "d"), pick(t.World, 10*t.net.latency, t.config.Lease))
		})
	}
	for range t.rand.IntN(6) {
		t.during(t.upTo(length/2), func() { t.startJob(pick(t.World, "a", "long", "long"), t.upTo(length)) })
	}
}

// during schedules something unless the calm has begun by then.
func (t *trial) during(d time.Duration, do func()) {
	t.after(d, func() {
		if !t.over {
			do()
		}
	})
}

func (t *trial) randomRequest(name string) ipc.Request {
	r := ipc.Request{Name: name, Try: t.oneIn(5), Program: pick(t.World, "", "job")}
	switch t.rand.IntN(10) {
	case 0, 1, 2:
		r.Shared = true
	case 3, 4:
		r.Limit = pick(t.World, 1, 2, 2, 3)
	}
	for r.Limit == 0 && t.oneIn(3) {
		r.Also = append(r.Also, pick(t.World, "a", "b", "c", "long"))
	}
	return r
}

// addRecord makes a request one that has a record.
func (t *trial) addRecord(r *ipc.Request) {
	for !r.IsRecorded() || t.oneIn(3) {
		switch t.rand.IntN(5) {
		case 0:
			r.HoldAtLeast = t.upTo(pick(t.World, 20*t.net.latency, t.config.Lease))
		case 1:
			r.HoldOnFailure = true
		case 2:
			r.Grace = t.upTo(pick(t.World, t.config.Lease/10, 2*t.config.Lease))
		default:
			r.Shared, r.Limit, r.OncePer, r.Period = false, 0, time.Hour, uint64(t.rand.IntN(2))
			r.Attempts = 1 + int(r.Period)
		}
	}
}

func (t *trial) startJob(name string, work time.Duration) {
	r := t.randomRequest(name)
	if t.records && t.oneIn(pick(t.World, 3, 10)) {
		t.addRecord(&r)
	}
	h := pick(t.World, t.hosts...)
	j := h.lockFrom(pick(t.World, h, h, pick(t.World, t.hosts...)), pick(t.World, tied, resumer, roamer, roamer), r, work)
	j.outcome = pick(t.World, ipc.Done, ipc.Done, ipc.Failed)
	t.jobs = append(t.jobs, j)
	if j.kind != tied && t.theme != rolling && t.oneIn(2) {
		for range 1 + t.rand.IntN(3) {
			t.during(t.upTo(work+4*t.net.latency), func() { t.unsettle(j) })
		}
	}
	switch patience := t.upTo(pick(t.World, 4*t.net.latency, 4*t.net.latency, t.config.Lease)); t.rand.IntN(14) {
	case 0, 1:
		t.after(patience, func() { j.finish(pick(t.World, ipc.Done, ipc.Failed)) })
	case 2:
		t.after(patience, j.expire)
	case 3:
		t.during(patience, j.breakLock)
	case 4:
		t.after(patience, j.kill)
	case 6: // a break that finds only the record
		t.during(patience, func() { t.breakRecord(j) })
	case 5:
		t.during(patience, j.cutTunnel)
	}
}

// unsettle moves a job for no reason, or cuts it off; often its agent has a fault just then.
func (t *trial) unsettle(j *job) {
	if j.done {
		return
	}
	j.broken = true
	if t.theme != calm && t.oneIn(3) {
		h := j.host
		t.during(pick(t.World, 0, t.upTo(10*t.net.latency), t.upTo(t.config.Lease/5)), func() { t.fault(pick(t.World, h, j.host)) })
	}
	if j.kind == roamer && t.oneIn(2) {
		j.cutFrom(j.host)
		for range t.rand.IntN(3) * len(t.hosts) / 2 {
			j.cutFrom(pick(t.World, t.hosts...))
		}
		t.after(t.span(), func() { j.cutOff = [maxHosts]bool{} })
	}
	if hosts := j.reachable(); len(hosts) > 0 && t.oneIn(2) {
		j.moveTo(pick(t.World, hosts...))
	}
}
