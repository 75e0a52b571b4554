package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/client"
)

// A campaign is a series of rounds: stake, inject, wait, heal, see locks work.
type campaign struct {
	*cluster
	spared     []*host // whose agents are never ended
	deck       []fault
	injected   int
	recoveries []time.Duration
	probations []time.Duration // the recoveries of hosts that were kept suspended
}

func (c *campaign) round(length time.Duration, faults ...fault) {
	stakes := c.stakeAll(c.everyone())
	if c.durable {
		stakes = append(stakes, c.stakeDurably()...)
	}
	harmed := map[*host]bool{}
	for i, f := range faults {
		if i > 0 {
			time.Sleep(upTo(c.rand, c.lease*12/10))
		}
		hosts := c.shuffled()
		for f.ends == victim && slices.Contains(c.spared, hosts[0]) {
			hosts = c.shuffled()
		}
		c.injected++
		c.notef("fault %d: %s %v", c.injected, f.name, hosts)
		hit := f.inject(c.cluster, hosts)
		if i > 0 {
			hit = c.everyone() // two faults can cost anyone the majority
		}
		for _, h := range hit {
			harmed[h] = true
		}
	}
	time.Sleep(length)
	c.heal()
	c.notef("healed")
	c.awaitRecovery()
	c.settle()
	c.lift(stakes, harmed)
}

// awaitRecovery times each host's first lock. One that is still suspended when it should
// have locked is on probation, which has a bound of its own. Only a minority may be.
func (c *campaign) awaitRecovery() {
	healed := now()
	var probes []*holder
	for _, h := range c.everyone() {
		probes = append(probes, h.take(goClient, client.Request{Name: unique("probe")}, 0))
	}
	onProbation := map[*host]bool{}
	for _, p := range probes {
		select {
		case <-p.entered:
		case <-time.After(healed + c.recoveryBound() - now()):
			onProbation[p.host] = p.host.role == member && p.host.isOnProbation()
		}
	}
	var recovery time.Duration
	excused := 0
	for _, p := range probes {
		took := p.entry().Start - healed
		c.notef("%s has locked after %v", p.host, took)
		if onProbation[p.host] && took > c.recoveryBound() && excused < (c.nodes-1)/2 {
			excused++
			c.probations = append(c.probations, took)
		} else {
			recovery = max(recovery, took)
		}
	}
	c.recoveries = append(c.recoveries, recovery)
}

// isOnProbation reports whether the host is linked to everyone, and yet not active
// after having been suspended. A long fault takes a suspended member down.
func (h *host) isOnProbation() bool {
	ctx, cancel := context.WithTimeout(h.c.ctx, h.c.patience())
	defer cancel()
	members, err := h.client.Members(ctx)
	unlinked := slices.ContainsFunc(members, func(m client.Member) bool { return m.Link == "none" })
	active := slices.ContainsFunc(members, func(m client.Member) bool { return m.Name == h.name && m.State == "active" })
	return err == nil && !unlinked && !active && h.suspensions() > 0
}

func (c *campaign) shuffled() []*host {
	hosts := slices.Clone(c.hosts)
	c.rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	return hosts
}

// draw deals every kind of fault before it repeats one.
func (c *campaign) draw() fault {
	if len(c.deck) == 0 {
		c.deck = slices.DeleteFunc(c.selectedFaults(), func(f fault) bool { return f.ends == everybody && len(c.spared) > 0 })
		if len(c.deck) == 0 {
			c.fatalf("no fault for this mode has a name that matches %q", c.only)
		}
		c.rand.Shuffle(len(c.deck), func(i, j int) { c.deck[i], c.deck[j] = c.deck[j], c.deck[i] })
	}
	f := c.deck[0]
	c.deck = c.deck[1:]
	return f
}

// randomRound heals before, during or after the failover. One round in three
// has a second fault land on the first.
func (c *campaign) randomRound() {
	faults := []fault{c.draw()}
	if c.rand.IntN(3) == 0 && len(c.deck) > 0 && !c.deck[0].needsHealth() {
		faults = append(faults, c.draw())
	}
	c.round(upTo(c.rand, 2*c.lease), faults...)
}

func (c *campaign) report() {
	c.bound(fmt.Sprintf("%d faults; from healing until every host has locked", c.injected), c.recoveries, c.recoveryBound())
	c.bound("but for hosts on probation", c.probations, c.recoveryBound()+longestProbation)
}

func randomFaults(cl *cluster) {
	c := campaign{cluster: cl}
	defer c.report()
	c.reportf("%d hosts, lease %v, seed %d", c.nodes, c.lease, c.seed)
	c.addGuests()
	c.startLoad()
	for c.injected < c.faults {
		c.randomRound()
	}
}

// shortTests shares the kinds of fault among small clusters, to be quick. Each
// fault lasts long enough for a failover.
func shortTests(o options) (tests []test) {
	const shares = 2
	o.nodes, o.lease, o.timed, o.durable = 3, 2*time.Second, false, true
	for _, o.algorithm = range []string{"ra", "central"} {
		for share := range shares {
			tests = append(tests, test{fmt.Sprint("short-", share+1), o, func(cl *cluster) {
				c := campaign{cluster: cl}
				c.addGuests()
				c.startLoad()
				for i, f := range c.selectedFaults() {
					if i%shares == share {
						c.round(c.lease*14/10, f)
					}
				}
				c.reportf("locks worked again after each of %d faults", c.injected)
			}})
		}
	}
	return append(tests, shortResume(o))
}
