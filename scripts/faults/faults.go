package main

import (
	"slices"
	"syscall"
)

// A fault lasts until the cluster is healed.
type fault struct {
	name string
	ends reach // whose agents it ends
	// inject gets the hosts in random order, the victim first, and returns
	// those whose holders may lose their locks.
	inject func(c *cluster, hosts []*host) (harmed []*host)
}

type reach int

const (
	nobody reach = iota
	victim
	everybody
)

func toVictim(do func(*host)) func(*cluster, []*host) []*host {
	return func(_ *cluster, hosts []*host) []*host {
		do(hosts[0])
		return hosts[:1]
	}
}

// leaveFault needs a working cluster, so it is never the second of a pair.
const leaveFault = "leave"

var faults = []fault{
	{"kill-agent", victim, toVictim(func(h *host) { h.signalAgent(syscall.SIGKILL) })},
	{"kill-wrappers", nobody, toVictim(func(h *host) { h.signalWrappers(syscall.SIGKILL) })},
	{"kill-host", victim, toVictim((*host).powerOff)},
	{"freeze-agent", nobody, toVictim(func(h *host) { h.signalAgent(syscall.SIGSTOP) })},
	{"freeze-wrappers", nobody, toVictim(func(h *host) { h.signalWrappers(syscall.SIGSTOP) })},
	{"freeze-both", nobody, toVictim(func(h *host) {
		h.signalWrappers(syscall.SIGSTOP)
		h.signalAgent(syscall.SIGSTOP)
	})},
	{"stop", victim, toVictim(func(h *host) { h.signalAgent(syscall.SIGTERM) })},
	{"restart", victim, toVictim(func(h *host) {
		h.signalAgent(syscall.SIGKILL)
		h.boot()
	})},
	{"new-address", victim, toVictim((*host).move)},
	{leaveFault, victim, toVictim((*host).leave)},
	{"break", nobody, func(_ *cluster, hosts []*host) []*host {
		hosts[1].breakLock("stake-" + hosts[0].name)
		return hosts[:1]
	}},
	{"cut-host", nobody, func(c *cluster, hosts []*host) []*host {
		c.cut(hosts[:1], hosts[1:])
		return hosts[:1]
	}},
	{"cut-minority", nobody, func(c *cluster, hosts []*host) []*host {
		few := (len(hosts) - 1) / 2
		c.cut(hosts[:few], hosts[few:])
		return hosts[:few]
	}},
	{"cut-inbound", nobody, func(c *cluster, hosts []*host) []*host {
		c.cutOneWay(hosts[1:], hosts[:1])
		return hosts[:1]
	}},
	{"cut-outbound", nobody, func(c *cluster, hosts []*host) []*host {
		c.cutOneWay(hosts[:1], hosts[1:])
		return hosts[:1]
	}},
	{"cut-link", nobody, func(c *cluster, hosts []*host) []*host {
		c.cut(hosts[:1], hosts[1:2])
		return nil
	}},
	{"cut-link-one-way", nobody, func(c *cluster, hosts []*host) []*host {
		c.cutOneWay(hosts[:1], hosts[1:2])
		return nil
	}},
	{"cut-everything", nobody, func(c *cluster, hosts []*host) []*host {
		c.cut(hosts, hosts)
		return hosts
	}},
	{"power-cut", everybody, func(c *cluster, hosts []*host) []*host {
		c.powerCut()
		return hosts
	}},
}

func (o options) selectedFaults() []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !o.selects(f.name) })
}

func (c *cluster) powerCut() {
	c.cut(c.hosts, c.hosts)
	for _, h := range c.hosts {
		h.powerOff()
	}
}
