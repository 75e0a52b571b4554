package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A sickness is something wrong with one host, or with their surroundings, that
// must not keep the healthy hosts from locking other names.
type sickness struct {
	name string
	// longestWait bounds every wait. It marks a single event, which is tried on each
	// member. Any other sickness lasts for -duration, and is judged by availability.
	longestWait time.Duration
	// mostViews bounds the views while the sickness lasts, unless it is anyViews.
	mostViews int
	// suffer has h fall sick, within a call of [cluster.watch].
	suffer func(c *cluster, h *host) observation
}

const (
	anyViews = -1
	fewViews = 10

	killBound    = 50 * time.Millisecond
	silenceBound = 300 * time.Millisecond
	// leastAvailability is the share of the time that each healthy host must be up.
	leastAvailability = 0.99
	// longestProbation is how long a host that kept failing may have to prove itself.
	longestProbation = 30 * time.Second

	coordinatorName = "coordinator"
	packetLossName  = "packet-loss"
	manyLocksName   = "100k-locks"
	busyCoresName   = "busy-cores"
)

var sicknesses = []sickness{
	{"kill", killBound, anyViews, strike(kill)},
	{"freeze", silenceBound, anyViews, strike(freeze)},
	{"unplug", silenceBound, anyViews, strike(unplug)},
	{"kill-loaded", killBound, anyViews, loaded(strike(kill))},
	{"freeze-loaded", silenceBound, anyViews, loaded(strike(freeze))},
	{"unplug-loaded", silenceBound, anyViews, loaded(strike(unplug))},
	{manyLocksName, silenceBound, anyViews, restartBesideManyLocks},
	{coordinatorName, 6 * time.Second, anyViews, killCoordinator},

	{"crash-loop", 0, anyViews, lasting(crashLoop)},
	{"flap", 0, anyViews, lasting(flap)},
	{"stutter-100ms", 0, anyViews, lasting(stutter(100 * time.Millisecond))},
	{"stutter-200ms", 0, anyViews, lasting(stutter(200 * time.Millisecond))},
	{"stutter-400ms", 0, anyViews, lasting(stutter(400 * time.Millisecond))},
	{"stutter-2s", 0, anyViews, lasting(stutter(2 * time.Second))},
	{packetLossName, 0, anyViews, lasting(losePackets)},
	{"dropped-syns", 0, anyViews, whilePeerRestarts(dropSYNs)},
	{"no-descriptors", 0, anyViews, whilePeerRestarts(denyDescriptors)},
	{"mtu-black-hole", 0, anyViews, whilePeerRestarts(dropLargePackets)},

	{"quiet", 0, 0, everywhere(func(*cluster, *host) func() { return func() {} })},
	{"one-link", 0, 0, everywhere(cutOneLink)},
	{busyCoresName, 0, fewViews, everywhere(func(c *cluster, _ *host) func() { return c.burnCores(2) })},
	{"delay-40ms", 0, fewViews, everywhere(func(c *cluster, _ *host) func() { return c.delay(40 * time.Millisecond) })},
}

// sicknessTests tries each sickness on every size and algorithm that was not ruled out.
// Single events are timed to the millisecond, so their clusters run one at a time.
func sicknessTests(o options, algorithms []string, sizes []int) (batches [][]test) {
	o.tabular = true
	for _, s := range sicknesses {
		if !o.selects(s.name) {
			continue
		}
		o := o
		o.duration = cmp.Or(o.duration, s.usualLength())
		var tests []test
		for _, o.algorithm = range algorithms {
			for _, o.nodes = range sizes {
				if s.name != coordinatorName || o.algorithm == "central" {
					tests = append(tests, test{fmt.Sprint(s.name, "-", o.nodes), o, s.run})
				}
			}
		}
		if s.longestWait > 0 || s.name == busyCoresName {
			batches = slices.AppendSeq(batches, slices.Chunk(tests, 1))
		} else if len(tests) > 0 {
			batches = append(batches, tests)
		}
	}
	return batches
}

func (s sickness) usualLength() time.Duration {
	if s.name == packetLossName { // its onset costs one wait, which alone can be 1% of half a minute
		return time.Minute
	}
	return 30 * time.Second
}

const sicknessRow = "%-15s %-9s %5v %6v %8v %9v %5v %7v %7v  %s\n"

func printSicknessHeading() {
	fmt.Printf(sicknessRow, "sickness", "algorithm", "hosts", "trials", "longest", "available", "views", "a min", "return", "")
}

func (s sickness) run(c *cluster) {
	var worst observation
	var longestReturn time.Duration
	victims := s.victims(c)
	for _, h := range victims {
		time.Sleep(upTo(c.rand, c.lease/10)) // at any phase of the heartbeats
		c.notef("trial on %s", h)
		seen := s.suffer(c, h)
		c.notef("the longest wait was %v, with %d views", seen.longestWait, seen.views)
		worst = worst.worse(seen)

		healed := now()
		c.heal()
		c.settle()
		longestReturn = max(longestReturn, now()-healed)
		c.lift(seen.stakes, map[*host]bool{h: true})
	}

	var misses []string
	check := func(met bool, format string, bound any) {
		if !met {
			misses = append(misses, fmt.Sprintf(format, bound))
		}
	}
	check(s.longestWait == 0 || worst.longestWait <= s.longestWait, "a wait beyond %v", s.longestWait)
	check(s.longestWait > 0 || s.mostViews != anyViews || 1-worst.down >= leastAvailability, "less than %v%% available", 100*leastAvailability)
	check(s.mostViews == anyViews || worst.views <= s.mostViews, "more than %v views", s.mostViews)
	check(longestReturn <= c.recoveryBound()+longestProbation, "not back in %v", c.recoveryBound()+longestProbation)

	available, rate, remark := "", "", ""
	if s.longestWait == 0 {
		available, rate = fmt.Sprintf("%.2f%%", 100*(1-worst.down)), fmt.Sprintf("%.0f", worst.viewsAMinute)
	}
	if worst.peerWait > 0 {
		remark = fmt.Sprint("the restarted peer locked after ", worst.peerWait.Round(time.Millisecond))
	}
	fmt.Printf(sicknessRow, s.name, c.algorithm, c.nodes, len(victims), worst.longestWait.Round(time.Millisecond),
		available, worst.views, rate, longestReturn.Round(100*time.Millisecond), remark)
	for _, miss := range misses {
		c.missf("%s", miss)
	}
}

// victims returns the hosts to try. The seed decides which goes first.
func (s sickness) victims(c *cluster) []*host {
	hosts, trials := c.without(c.coordinator()), c.trials
	c.rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	switch {
	case s.name == coordinatorName:
		return []*host{c.coordinator()}
	case s.longestWait == 0 || s.name == manyLocksName:
		trials = cmp.Or(trials, 1)
	default:
		trials = cmp.Or(trials, len(hosts))
	}
	return hosts[:min(trials, len(hosts))]
}

// coordinator returns nil if the algorithm has none. The cluster must be settled.
func (c *cluster) coordinator() *host {
	name := c.hosts[0].status().Coordinator
	if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.name == name }); i >= 0 {
		return c.hosts[i]
	}
	return nil
}

// strike is a single event, watched for long enough that any slow failover shows as a wait.
func strike(event func(*host)) func(*cluster, *host) observation {
	return func(c *cluster, h *host) observation {
		return c.watch(c.without(h), closely, func() {
			event(h)
			time.Sleep(800 * time.Millisecond)
		})
	}
}

// lasting is a sickness that goes on until its context ends.
func lasting(sicken func(context.Context, *host)) func(*cluster, *host) observation {
	return func(c *cluster, h *host) observation {
		stakes := c.stakeAll(c.hosts)
		seen := c.watch(c.without(h), lightly, func() {
			ctx, cancel := context.WithTimeout(c.ctx, c.duration)
			defer cancel()
			sicken(ctx, h)
			<-ctx.Done()
		})
		seen.stakes = stakes
		return seen
	}
}

// whilePeerRestarts leaves a host its links but lets it make no more, and
// restarts a healthy host, which then cannot reach it.
func whilePeerRestarts(sicken func(*host) (cure func())) func(*cluster, *host) observation {
	return func(c *cluster, h *host) observation {
		peer := pick(c.rand, c.without(h, c.coordinator()))
		stakes := c.stakeAll(c.without(peer))
		var peerWait time.Duration
		seen := c.watch(c.without(h, peer), lightly, func() {
			defer sicken(h)()
			end := now() + c.duration
			crash(peer)
			peerWait = c.progress([]*host{peer})
			if later := c.watch([]*host{peer}, lightly, func() { time.Sleep(end - now()) }); 1-later.down < leastAvailability {
				c.missf("%s was down for %.1f%% of the time after its restart", peer, 100*later.down)
			}
		})
		if peerWait > c.recoveryBound() {
			c.missf("%s could not lock for %v after its restart", peer, peerWait)
		}
		seen.peerWait = peerWait
		seen.stakes = stakes
		return seen
	}
}

// everywhere is a hardship that is no host's fault, so nobody may lose a lock.
func everywhere(begin func(*cluster, *host) (end func())) func(*cluster, *host) observation {
	return func(c *cluster, h *host) observation {
		stakes := c.stakeAll(c.hosts)
		defer c.lift(stakes, nil)
		return c.watch(c.hosts, lightly, func() {
			defer begin(c, h)()
			time.Sleep(c.duration)
		})
	}
}

// killCoordinator measures what its death costs. The host then keeps crashing, and
// must not get the post back, which would cost as much again.
func killCoordinator(c *cluster, h *host) observation {
	seen := strike(kill)(c, h)
	healthy := c.without(h)
	later := c.watch(healthy, lightly, func() {
		ctx, cancel := context.WithTimeout(c.ctx, 2*c.lease)
		defer cancel()
		crashLoop(ctx, h)
	})
	c.heal()
	c.settle()
	if c.coordinator() == h {
		c.failf("%s is the coordinator again", h)
	}
	if later.longestWait > silenceBound {
		c.missf("a wait of %v while the former coordinator kept crashing", later.longestWait)
	}
	return seen
}

// suspensions returns how often the other agents have logged that h is suspended.
func (h *host) suspensions() (most int) {
	for _, other := range h.c.without(h) {
		text, err := os.ReadFile(other.log.Name())
		h.c.must(err)
		most = max(most, strings.Count(string(text), h.name+" is suspended"))
	}
	return most
}
