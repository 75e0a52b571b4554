package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/ralock/ralock/client"
)

// A role is how a host's holders reach the cluster. A host that is no member is a guest.
type role int

const (
	member role = iota
	// A remote host has no agent, and uses --server. Its Go client is in the suite's own
	// network namespace, which every cut treats as part of that host.
	remote
	clientAgent
)

// addGuests gives a running cluster a remote host and one with a client agent.
func (c *cluster) addGuests() {
	key, err := c.launcher.Agent("").Command("keygen", "--client", "guest", "--key-file", c.path("cluster.key")).Output()
	c.must(err)
	c.must(os.WriteFile(c.clientKey(), key, 0o600))

	c.remote, c.clientAgent = newHost(c, "remote", c.nodes+1), newHost(c, "client", c.nodes+2)
	c.remote.role, c.clientAgent.role = remote, clientAgent
	c.guests = []*host{c.remote, c.clientAgent}
	c.remote.service.Env = []string{"RALOCK_SERVER=" + c.servers(), "RALOCK_KEY_FILE=" + c.clientKey()}
	c.heal()
	for _, h := range c.guests {
		h.connect()
	}
	c.settle()
}

func (c *cluster) everyone() []*host   { return slices.Concat(c.hosts, c.guests) }
func (c *cluster) withAgents() []*host { return append(slices.Clone(c.hosts), c.clientAgent) }
func (c *cluster) clientKey() string   { return c.path("client.pem") }

// servers returns the members' first addresses, which are all that guests know of them.
func (c *cluster) servers() string {
	var addresses []string
	for _, h := range c.hosts {
		addresses = append(addresses, c.address(h.number))
	}
	return strings.Join(addresses, ",")
}

// connect gives the host its Go client.
func (h *host) connect() {
	h.c.eventually(h.name+"'s client to connect", func(ctx context.Context) bool {
		var err error
		if h.role == remote {
			h.client, err = client.DialServers(ctx, strings.Split(h.c.servers(), ","), h.c.clientKey())
		} else {
			h.client, err = client.Dial(ctx, h.socket())
		}
		return err == nil
	})
}

// guestFaults are aimed at hosts that are no members, or also at those.
var guestFaults = []fault{
	{"cut-guests-from-some", nobody, func(c *cluster, hosts []*host) []*host {
		known := slices.IndexFunc(hosts, func(h *host) bool { return !h.moved })
		c.cut(c.guests, c.without(hosts[known]))
		return nil
	}},
	{"cut-guests", nobody, func(c *cluster, hosts []*host) []*host {
		c.cut(c.guests, hosts)
		return c.guests
	}},
	{"cut-guests-inbound", nobody, func(c *cluster, hosts []*host) []*host {
		c.cutOneWay(hosts, c.guests)
		return c.guests
	}},
	{"cut-guests-with-minority", nobody, func(c *cluster, hosts []*host) []*host {
		few := (len(hosts) - 1) / 2
		side := slices.Concat(hosts[:few], c.guests)
		c.cut(side, hosts[few:])
		return side
	}},
	{"unplug", nobody, toVictim(unplug)},
	{"crash-client-agent", nobody, func(c *cluster, _ []*host) []*host {
		crash(c.clientAgent)
		return nil
	}},
	{"freeze-client-agent", nobody, func(c *cluster, _ []*host) []*host {
		freeze(c.clientAgent)
		return []*host{c.clientAgent}
	}},
	{"kill-guest-wrappers", nobody, toGuests(killWrappers)},
	{"kill-guest-hosts", nobody, toGuests((*host).powerOff)},
}

func toGuests(do func(*host)) func(*cluster, []*host) []*host {
	return func(c *cluster, _ []*host) []*host {
		for _, h := range c.guests {
			do(h)
		}
		return c.guests
	}
}
