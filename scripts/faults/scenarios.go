package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
)

// A scenario measures one promise. Its trials take each host in turn, so that
// a coordinator is among them.
type scenario struct {
	name  string
	what  string // the time that trial returns, if any
	limit func(*cluster) time.Duration
	trial func(*cluster, *host) time.Duration
}

const (
	fullDiskName = "full-disk"
	cappedName   = "capped-agents"
	busyName     = "busy-machine"
	resumePrefix = "resume-" // these scenarios have guests
)

func instant(*cluster) time.Duration { return 100 * time.Millisecond }

var scenarios = []scenario{
	{"failover", "from a holder's host dying to the next holder", func(c *cluster) time.Duration { return c.lease * 12 / 10 }, failover},
	{"killed-wrapper", "from the command being gone to the next holder", instant, killedWrapper},
	{"stop", "longest wait on the other hosts", instant, gracefulStop},
	{"leave", "longest wait on the other hosts", instant, gracefulLeave},
	{"rolling-restart", "", nil, rollingRestart},
	{"blackout", "from the network's return until every host has locked", (*cluster).recoveryBound, blackout},
	{"cut-link", "longest wait on any host", (*cluster).recoveryBound, cutLink},
	{"power-cut", "from starting the agents until every host has locked", (*cluster).recoveryBound, powerCut},
	{fullDiskName, "from freeing space until every host has locked", (*cluster).recoveryBound, fullDisk},
	{"no-new-connections", "from the fault's end until every host has locked", (*cluster).recoveryBound, noNewConnections},
	{cappedName, "from killing a third until the rest have locked", (*cluster).recoveryBound, cappedAgents},
	{busyName, "from the network's return until every host has locked", (*cluster).recoveryBound, busyBlackout},

	{resumePrefix + "crash", "", nil, keptThrough(crashInTurn)},
	{resumePrefix + "restart", "", nil, keptThrough(restartInTurn)},
	{resumePrefix + "restart-at-once", "", nil, keptThrough(restartAtOnce)},
	{resumePrefix + "member-killed", "", nil, keptWithout(kill)},
	{resumePrefix + "member-off", "", nil, keptWithout((*host).powerOff)},
	{resumePrefix + "member-frozen", "", nil, keptWithout(freeze)},
	{resumePrefix + "member-unplugged", "", nil, keptWithout(unplug)},
	{resumePrefix + "member-isolated", "", nil, keptWithout(func(h *host) { h.c.cut([]*host{h}, h.c.hosts) })},
	{resumePrefix + "member-stopped", "", nil, keptWithout(func(h *host) { h.signalAgent(syscall.SIGTERM) })},
}

// leastNodes is for the scenarios that show nothing in a small cluster.
var leastNodes = map[string]int{cappedName: 24, busyName: 16}

func (s scenario) run(c *cluster) {
	if strings.HasPrefix(s.name, resumePrefix) {
		c.addGuests()
	}
	var times []time.Duration
	for i := range cmp.Or(c.trials, 5) {
		time.Sleep(c.lease/5 + upTo(c.rand, c.lease/10)) // at any phase of the heartbeats
		h := c.hosts[i%c.nodes]
		c.notef("trial on %s", h)
		times = append(times, s.trial(c, h))
		c.notef("took %v", times[i])
		c.heal()
		c.settle()
	}
	if s.limit != nil {
		c.bound(s.what, times, s.limit(c))
	}
}

// contested is a stake whose rival is known to be in line.
func (c *cluster) contested(h *host, s style) stake {
	st := c.stake(h, s, client.Request{Name: "contested"})
	c.eventually("the rival to queue", func(ctx context.Context) bool {
		survey, err := h.client.Locks(ctx, "contested")
		return err == nil && len(survey.Locks) == 1 && len(survey.Locks[0].Waiters) == 1
	})
	return st
}

func failover(c *cluster, h *host) time.Duration {
	s := c.contested(h, stubbornJob)
	died := now()
	h.powerOff()
	return s.rival.entry().Start - died
}

func killedWrapper(c *cluster, h *host) time.Duration {
	s := c.contested(h, jobStyles[h.number%len(jobStyles)])
	h.signalWrappers(syscall.SIGKILL)
	entered := s.rival.entry().Start
	_ = s.holder.finish()
	return entered - s.holder.span.End
}

// longestWait watches hosts until a while after during has returned.
func (c *cluster) longestWait(hosts []*host, during func()) time.Duration {
	return c.watch(hosts, closely, func() {
		during()
		time.Sleep(c.lease / 5)
	}).longestWait
}

func gracefulStop(c *cluster, h *host) time.Duration {
	return c.longestWait(c.without(h), func() {
		h.signalAgent(syscall.SIGTERM)
		h.awaitExit()
	})
}

func gracefulLeave(c *cluster, h *host) time.Duration { return c.longestWait(c.without(h), h.leave) }

// rollingRestart stops the others gracefully in odd trials, and kills them in even ones.
func rollingRestart(c *cluster, h *host) time.Duration {
	stakes := []stake{c.contested(h, politeJob), c.stake(h, goClient, client.Request{Name: "kept"})}
	for _, other := range c.without(h) {
		other.signalAgent([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[h.number%2])
		other.boot()
		c.settle()
	}
	time.Sleep(c.lease) // a loss would show by now
	c.lift(stakes, nil)
	return 0
}

func blackout(c *cluster, _ *host) time.Duration {
	stakes := c.stakeAll(c.hosts)
	c.cut(c.hosts, c.hosts)
	time.Sleep(c.lease / 2)
	c.uncut()
	took := c.progress(c.hosts)
	time.Sleep(c.lease)
	c.lift(stakes, nil)
	return took
}

func cutLink(c *cluster, h *host) time.Duration {
	stakes := c.stakeAll(c.hosts)
	longest := c.longestWait(c.hosts, func() {
		c.cut([]*host{h}, []*host{pick(c.rand, c.without(h))})
		time.Sleep(2 * c.lease)
	})
	c.settle() // with the link still cut
	c.lift(stakes, nil)
	return longest
}

// powerCut leaves it to the checker to see that tokens go on rising.
func powerCut(c *cluster, h *host) time.Duration {
	s := c.contested(h, stubbornJob)
	c.powerCut()
	c.heal()
	took := c.progress(c.hosts)
	s.rival.entry()
	return took
}

// fullDisk fills the first host's disk, and then has the view change.
func fullDisk(c *cluster, _ *host) time.Duration {
	full := c.hosts[0]
	stopped := pick(c.rand, c.without(full))
	healthy := c.without(full, stopped)
	filler := filepath.Join(full.dataDir(), "filler")
	if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		c.fatalf("the disk did not fill: %v", err)
	}
	stakes := c.stakeAll(healthy)
	stopped.signalAgent(syscall.SIGTERM)
	c.eventually("status to name the disk error", func(ctx context.Context) bool {
		status, err := full.client.Status(ctx)
		return err == nil && status.DiskError != ""
	})
	harmed := map[*host]bool{}
	if len(healthy) > c.nodes/2 {
		c.progress(healthy)
	} else {
		harmed[healthy[0]], harmed[healthy[len(healthy)-1]] = true, true
	}
	c.must(os.Remove(filler))
	c.heal()
	took := c.progress(c.hosts)
	c.lift(stakes, harmed)
	return took
}
