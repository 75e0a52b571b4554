package main

import (
	"slices"
	"syscall"
)

// A fault lasts until the cluster is healed.
type fault struct {
	name string
	ends reach // whose agents it ends
	// inject gets the members in random order, the victim first, and returns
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

// harmless is for a fault that every holder must outlive, even the victim's.
func harmless(do func(*host)) func(*cluster, []*host) []*host {
	return func(_ *cluster, hosts []*host) []*host {
		do(hosts[0])
		return nil
	}
}

const (
	leaveFault   = "leave"
	restartFault = "restart"
)

// needsHealth reports whether f needs a working cluster, and so is never the second of a pair.
func (f fault) needsHealth() bool { return f.name == leaveFault || f.name == restartFault }

var memberFaults = []fault{
	{"kill-agent", victim, toVictim(kill)},
	{"kill-wrappers", nobody, toVictim(killWrappers)},
	{"kill-host", victim, toVictim((*host).powerOff)},
	{"freeze-agent", nobody, toVictim(freeze)},
	{"freeze-wrappers", nobody, toVictim(func(h *host) { h.signalWrappers(syscall.SIGSTOP) })},
	{"freeze-both", nobody, toVictim(func(h *host) {
		h.signalWrappers(syscall.SIGSTOP)
		h.signalAgent(syscall.SIGSTOP)
	})},
	{"stop", victim, toVictim(func(h *host) { h.signalAgent(syscall.SIGTERM) })},
	{"crash", victim, harmless(crash)},
	{restartFault, victim, harmless((*host).restart)},
	{"new-address", victim, func(_ *cluster, hosts []*host) []*host {
		// Guests know only the first addresses, so one member at most is away from its own.
		h := hosts[max(0, slices.IndexFunc(hosts, func(h *host) bool { return h.moved }))]
		h.move()
		return []*host{h}
	}},
	{leaveFault, victim, toVictim((*host).leave)},
	{"break", nobody, func(c *cluster, hosts []*host) []*host {
		h := pick(c.rand, c.everyone())
		hosts[0].breakLock("stake-" + h.name)
		return []*host{h}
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
		c.cut(c.everyone(), c.everyone())
		return c.everyone()
	}},
	{"power-cut", everybody, func(c *cluster, hosts []*host) []*host {
		c.powerCut()
		return c.everyone()
	}},
}

func (o options) selectedFaults() []fault {
	return slices.DeleteFunc(slices.Concat(memberFaults, guestFaults), func(f fault) bool { return !o.selects(f.name) })
}

func (c *cluster) powerCut() {
	c.cut(c.hosts, c.hosts)
	for _, h := range c.hosts {
		h.powerOff()
	}
}
