package main

import (
	"fmt"
	"slices"
	"strings"
)

// Each cluster has a bridge and a subnet. Frames are dropped on the bridge, so
// that a host gets no hint, as with a broken switch.

func (c *cluster) bridge() string { return fmt.Sprint("br", c.id) }

func (c *cluster) makeBridge() {
	c.command("ip link add name " + c.bridge() + " up type bridge")
	c.command(fmt.Sprintf("ip address add 10.77.%d.254/24 dev %s", c.id, c.bridge()))
	c.command("nft add table bridge " + c.bridge())
	for _, hook := range []string{"forward", "input", "output"} {
		c.command("nft", fmt.Sprintf("add chain bridge %s %s { type filter hook %[2]s priority 0; }", c.bridge(), hook))
	}
}

// cut drops everything between two groups of hosts.
func (c *cluster) cut(a, b []*host) {
	c.command("nft", c.dropRule(a, b, "")+c.dropRule(b, a, ""))
}

// cutOneWay spares ARP, without which the other way would soon fail too.
func (c *cluster) cutOneWay(from, to []*host) {
	c.command("nft", c.dropRule(from, to, "ether type ip"))
}

// drop drops the packets to and from a host that an nftables expression matches.
func (h *host) drop(match string) {
	c, one := h.c, []*host{h}
	c.command("nft", c.dropRule(one, c.hosts, match)+c.dropRule(c.hosts, one, match))
}

func (c *cluster) uncut() { c.command("nft flush table bridge " + c.bridge()) }

func (c *cluster) dropRule(from, to []*host, match string) string {
	ports := func(hosts []*host) string {
		var names []string
		for _, h := range hosts {
			names = append(names, h.port())
		}
		return strings.Join(names, ", ")
	}
	rule := func(hook, where string) string {
		return fmt.Sprintf("add rule bridge %s %s %s %s drop;", c.bridge(), hook, where, match)
	}
	in, out := "iifname { "+ports(from)+" }", "oifname { "+ports(to)+" }"
	rules := rule("forward", in+" "+out)
	// The remote host's Go client is on the bridge itself.
	if slices.Contains(from, c.remote) {
		rules += rule("output", out)
	}
	if slices.Contains(to, c.remote) {
		rules += rule("input", in)
	}
	return rules
}

// port names both the host's namespace and its port on the bridge.
func (h *host) port() string { return fmt.Sprint("c", h.c.id, h.name) }

func (h *host) address() string {
	if h.moved {
		return h.c.address(100 + h.number)
	}
	return h.c.address(h.number)
}

func (c *cluster) address(number int) string { return fmt.Sprintf("10.77.%d.%d", c.id, number) }

// plugIn makes a new network stack, which knows nothing of old connections.
func (h *host) plugIn() {
	c, port := h.c, h.port()
	c.command("ip netns add " + port)
	// The hardware address stays the same, as peers have it cached.
	c.command(fmt.Sprintf("ip link add name %s up master %s type veth peer name eth0 address 02:00:00:00:00:%02x netns %[1]s",
		port, c.bridge(), h.number))
	c.command("ip -n " + port + " link set eth0 up")
	c.command("ip -n " + port + " link set lo up")
	h.setAddress()
}

func (h *host) setAddress() {
	h.c.command("ip -n " + h.port() + " -4 address flush dev eth0")
	h.c.command("ip -n " + h.port() + " address add " + h.address() + "/24 dev eth0")
}
