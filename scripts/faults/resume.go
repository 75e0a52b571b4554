package main

import (
	"context"
	"sync"
	"time"

	"github.com/ralock/ralock/client"
)

// In these scenarios holders of every kind outlive their agent or their member.

// stakeEveryKind gives each of hosts a Go client and a job that hold each kind of lock.
func (c *cluster) stakeEveryKind(hosts []*host) (stakes []stake) {
	for _, h := range hosts {
		for _, s := range []style{goClient, politeJob} {
			for _, r := range kindsOfLock(func() string { return unique("kept") }) {
				stakes = append(stakes, c.stake(h, s, r))
			}
		}
	}
	return stakes
}

// expectKept lifts stakes once any lease from before the last fault is over.
func (c *cluster) expectKept(stakes []stake) {
	time.Sleep(c.lease)
	c.heal()
	c.settle()
	c.lift(stakes, nil)
	c.reportf("%d of %d holders kept their locks", countKept(stakes), len(stakes))
}

func countKept(stakes []stake) (kept int) {
	for _, s := range stakes {
		if s.holder.err == nil {
			kept++
		}
	}
	return kept
}

// keptThrough is a trial in which every host has holders.
func keptThrough(events ...func(*cluster)) func(*cluster, *host) time.Duration {
	return func(c *cluster, _ *host) time.Duration {
		stakes := c.stakeEveryKind(c.everyone())
		for _, event := range events {
			event(c)
		}
		c.expectKept(stakes)
		return 0
	}
}

func crashInTurn(c *cluster) {
	for _, h := range c.withAgents() {
		c.notef("killing and starting %s", h)
		crash(h)
		c.settle()
	}
}

func restartInTurn(c *cluster) {
	for _, h := range c.withAgents() {
		h.restart()
	}
	c.settle()
}

func restartAtOnce(c *cluster) {
	var restarts sync.WaitGroup
	for _, h := range c.withAgents() {
		restarts.Go(h.restart)
	}
	restarts.Wait()
	c.settle()
}

// keptWithout is a trial in which the guests hold through one member, which then fails.
func keptWithout(fail func(*host)) func(*cluster, *host) time.Duration {
	return func(c *cluster, h *host) time.Duration {
		c.cutOneWay(c.guests, c.without(h))
		stakes := c.stakeEveryKind(c.guests)
		c.uncut()
		c.eventually("the guests' locks to be at "+h.name, func(context.Context) bool { return h.status().Held == len(stakes) })
		fail(h)
		c.expectKept(stakes)
		return 0
	}
}

// shortResume has a lease so long that not even a starved machine excuses a loss.
func shortResume(o options) test {
	o.algorithm, o.lease, o.timed = "ra", 10*time.Second, true
	return test{"short-resume", o, func(c *cluster) {
		c.addGuests()
		keptThrough(crashInTurn, restartInTurn)(c, nil)
		keptWithout(freeze)(c, c.hosts[0])
	}}
}

// kindsOfLock returns a request of each kind, for names that name makes.
func kindsOfLock(name func() string) []client.Request {
	return []client.Request{
		{Name: name()},
		{Name: name(), Shared: true},
		{Name: name(), Limit: 2},
		{Name: name(), Also: []string{name()}},
	}
}
