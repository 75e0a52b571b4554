package sim

import (
	"io"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// Result is what one random run did.
type Result struct {
	Grants, Losses, Resumes, Views int
	Err                            error
}

// theme is the sort of trouble that a run has besides faults. Mixing them all
// could leave no majority for reasons that no protocol can help.
type theme int

const (
	plain    theme = iota // a minority may stay dead
	calm                  // no faults; many clients, delays and cancellations
	sparing               // a majority is never touched, and must lose no lock
	churn                 // joins, leaves, removals, reconfiguration
	wiping                // one host loses its disk
	disaster              // the majority is lost, and the rest recover
	rolling               // one agent at a time dies or restarts, and no holder that can resume is lost
)

// trial is one random run: faults and clients for some leases, then calm, in
// which locks must work again in time.
type trial struct {
	*World
	theme   theme
	jobs    []*job
	over    bool
	longest time.Duration // lease
}

// Run does the random run of a seed.
func Run(seed uint64, trace io.Writer) Result {
	dice := New(Config{Seed: ^seed})
	config := Config{
		Seed: seed, Trace: trace,
		Hosts:      pick(dice, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 6+dice.rand.IntN(4)),
		Lease:      pick(dice, time.Second, 3*time.Second, 5*time.Second),
		Algorithm:  pick(dice, "ra", "ra", "central"),
		MaxCounter: pick[uint32](dice, 0, 0, 0, 8),
	}
	for range maxHosts {
		config.Rates = append(config.Rates, pick[int64](dice, slowClock, fastClock, 1000))
	}
	t := &trial{World: New(config), theme: pick(dice, plain, plain, calm, sparing, sparing, churn, churn, churn, wiping, disaster, rolling), longest: config.Lease}
	t.tracef("%d hosts, %s, lease %v, theme %d, clocks %v", config.Hosts, config.Algorithm, config.Lease, t.theme, config.Rates)
	t.prepare()
	length := 2*config.Lease + t.upTo(3*config.Lease)
	if t.theme == calm {
		length = config.Lease
	}
	t.scheduleClients(length)
	t.scheduleFaults(length)
	t.runFor(length)
	t.heal()
	t.demandProgress()
	return Result{t.judge.grants, t.judge.losses, t.judge.resumes, len(t.judge.views), t.err}
}

func (t *trial) prepare() {
	skew := pick(t.World, 0, time.Millisecond, time.Hour)
	for _, h := range t.hosts {
		h.wallSkew = t.upTo(skew)
		if skew == 0 {
			h.wallSkew = -time.Hour // the wall clocks read 0, so sequence numbers tie
		}
	}
	t.net.latency = pick(t.World, 100*time.Microsecond, time.Millisecond, 5*time.Millisecond)
	t.net.relays = t.oneIn(2)
	if t.theme == sparing {
		for _, i := range t.rand.Perm(len(t.hosts))[:len(t.hosts)/2+1] {
			t.net.spared[i] = true
		}
		// Above five members, those that seem absent are removed; let all arrive first.
		t.runUntil(t.config.Lease, func() bool { return t.judge.newest.Active().Len() == len(t.hosts) })
	}
}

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

func (t *trial) startJob(name string, work time.Duration) {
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
	if t.oneIn(15) {
		r.HoldAtLeast, r.HoldOnFailure = t.upTo(20*t.net.latency), t.oneIn(2)
	}
	h := pick(t.World, t.hosts...)
	j := h.lockFrom(pick(t.World, h, h, pick(t.World, t.hosts...)), pick(t.World, tied, resumer, roamer, roamer), r, work)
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

// heal ends all faults, and all work that would keep waiters waiting.
func (t *trial) heal() {
	t.tracef("the faults end")
	t.over, t.onSend = true, nil
	dead := 0
	if n := len(t.hosts); t.theme == plain || t.theme == sparing {
		dead = min(t.rand.IntN(3), (n-1)/2)
		if n > 5 { // the view may have shrunk around the dead
			dead = min(dead, 2)
		}
	}
	for _, h := range t.hosts {
		h.diskFull, h.diskTime = false, 3*time.Millisecond
		if h.site == nil && dead > 0 {
			dead--
			continue
		}
		h.resume()
		h.start()
		t.after(time.Millisecond, h.start) // in case it was just about to stop
		h.do(func(s *core.Site, now core.Now) {
			s.CancelRestart(now)
			if s.Wish() != membership.Serve {
				s.CancelDrain(now)
			}
			s.Update(now, func(m *membership.Machine, t clock.Time) { m.SetOrder(nil, t) })
		})
	}
	for _, j := range t.jobs {
		j.cutOff = [maxHosts]bool{}
	}
	t.net.cut, t.net.lag, t.net.relays = [maxHosts][maxHosts]bool{}, [maxHosts][maxHosts]time.Duration{}, true
	inFlight := t.net.spikes
	t.net.spikes, t.net.loss = 0, 0
	t.topologyChanged()
	t.runFor(inFlight + 2*time.Millisecond)
	t.runUntil(t.config.Lease, func() bool { // for an agent that was about to replace itself
		return !slices.ContainsFunc(t.hosts, func(h *host) bool { return h.restarting })
	})
	t.greetSponsors()
	t.after(t.config.Lease/2, t.greetSponsors)
	if t.theme == disaster {
		t.recover()
	}
}

// greetSponsors does what an agent keeps doing while it is out of touch with its cluster.
func (t *trial) greetSponsors() {
	for _, h := range t.running() {
		if _, member := h.site.Members.Self(); member && h.site.Members.Quorate(h.clock()) {
			continue
		}
		for _, sponsor := range t.running() {
			if sponsor != h {
				h.update(func(m *membership.Machine, now clock.Time) { m.Connected(sponsor.disk.ID, now) })
			}
		}
	}
}

func (t *trial) running() []*host {
	return slices.DeleteFunc(slices.Clone(t.hosts), func(h *host) bool { return h.site == nil })
}

// recover loses a majority for good, and has a survivor go on without it.
func (t *trial) recover() {
	t.runFor(t.config.Lease / 2)
	view := t.judge.newest
	if len(view.Members) < 2 || len(view.Members) != len(t.hosts) {
		return
	}
	order := t.rand.Perm(len(t.hosts))
	survivors := 1 + t.rand.IntN(len(t.hosts)/2)
	for _, i := range order[survivors:] {
		t.hosts[i].crash()
	}
	t.runFor(view.Timing().Silence()*11/10 + t.upTo(view.Lease))
	t.hosts[order[0]].update(func(m *membership.Machine, now clock.Time) {
		if err := m.Recover(uint16(t.rand.Uint32()), now); err != nil {
			t.failf("recover: %v", err)
		}
	})
	t.runFor(time.Millisecond)
}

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
	if !t.runUntil(4*t.longest+probation, func() bool {
		for _, j := range t.jobs {
			j.work = 0
			if j.entered {
				j.finish(ipc.Done)
			}
		}
		for _, h := range t.running() {
			for _, c := range h.site.Claims("") {
				if id := c.ID; c.State == core.Kept {
					h.do(func(s *core.Site, now core.Now) {
						if c.ID == id && c.State == core.Kept {
							s.Break(c, now)
						}
					})
				}
			}
		}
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
