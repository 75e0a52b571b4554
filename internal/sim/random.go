package sim

import (
	"io"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
)

// Result is what one random run did.
type Result struct {
	Grants, Losses, Resumes, Holds, Views int
	Err                                   error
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
	records bool // some clients ask for them
	owners  int
	longest time.Duration // lease
}

// Run does the random run of a seed.
func Run(seed uint64, trace io.Writer) Result { return runWith(seed, 0, trace) }

// runWith starts with at least so many hosts.
func runWith(seed uint64, hosts int, trace io.Writer) Result {
	dice := New(Config{Seed: ^seed})
	config := Config{
		Seed: seed, Trace: trace,
		Hosts:      pick(dice, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 6+dice.rand.IntN(4)),
		Lease:      pick(dice, time.Second, 3*time.Second, 5*time.Second),
		Algorithm:  pick(dice, "ra", "ra", "central"),
		MaxCounter: pick[uint32](dice, 0, 0, 0, 8),
	}
	records := !dice.oneIn(3)
	if records { // a write that a view cuts short starts over, which alone could use up 8 and bring the next view
		config.MaxCounter *= 4
	}
	config.Hosts = max(config.Hosts, hosts)
	for range maxHosts {
		config.Rates = append(config.Rates, pick[int64](dice, slowClock, fastClock, 1000))
	}
	t := &trial{World: New(config), records: records, theme: pick(dice, plain, plain, calm, sparing, sparing, churn, churn, churn, wiping, disaster, rolling), longest: config.Lease}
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
	t.demandNoLeftovers()
	return Result{t.judge.grants, t.judge.losses, t.judge.resumes, t.judge.confirmed, len(t.judge.views), t.err}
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
	// Nothing is lost if a survivor's copy is up to date.
	t.judge.forgiven = !slices.ContainsFunc(order[:survivors], func(i int) bool {
		site := t.hosts[i].site
		return site != nil && site.Ledger.InStep() && site.Members.View() == view
	})
	for _, j := range t.jobs {
		if t.judge.forgiven && j.claim.Request.Grace > 0 {
			j.kill()
		}
	}
	for _, i := range order[survivors:] {
		t.hosts[i].crash()
	}
	t.runFor(view.Timing().Absence()*11/10 + t.upTo(view.Lease))
	t.hosts[order[0]].update(func(m *membership.Machine, now clock.Time) {
		if err := m.Recover(uint16(t.rand.Uint32()), now); err != nil {
			t.failf("recover: %v", err)
		}
	})
	t.runFor(time.Millisecond)
}
