package node

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/wire"
)

// Which address a node listens on and advertises. This file is pure.

// A node that joined with such an address would get a vote, and then be out of
// reach of every other newcomer.
var errLoopback = hint.Add(errors.New("other hosts cannot dial this node's loopback address"), "give this host's address with --bind")

// endpoint is an address from the settings, resolved.
type endpoint struct {
	netip.AddrPort
	// misleading is the host name, if it gave only a loopback address though it is
	// not localhost. Debian's hosts file does that to the host's own name.
	misleading string
}

// hostAddress is an address of one of this host's interfaces.
type hostAddress struct {
	addr  netip.Addr
	iface string
}

// surroundings is what a node knows of its network when it starts.
type surroundings struct {
	own      []hostAddress
	previous netip.Addr   // what it advertised before, if anything
	members  []netip.Addr // the others in the stored view
	sponsors func() []netip.Addr
	// source returns this host's end of the route to an address, or the zero value.
	source func(to netip.Addr) netip.Addr
}

// choose completes the settings. An advertise without an address is one not given.
func (s *surroundings) choose(bind, advertise endpoint) (wire.Addresses, error) {
	at := wire.Addresses{Bind: bind.AddrPort}
	listen, public := bind.Addr(), advertise.Addr()
	if public.IsUnspecified() {
		return at, hint.Add(fmt.Errorf("peers cannot dial %v", public), "give this host's address with --advertise")
	}
	if advertise.misleading != "" && !s.onLoopback() {
		public = netip.Addr{}
	}

	var err error
	if bind.misleading != "" && !s.onLoopback() {
		at.Alias = listen // for programs on this host that dial the name
		listen, err = s.inPlaceOfLoopback(bind, public)
		if err != nil {
			return at, err
		}
	}
	public = cmp.Or(public, listen)
	if public.IsUnspecified() {
		public, err = s.reachable()
		if err != nil {
			return at, hint.Add(fmt.Errorf("cannot tell which address peers should dial: %w", err), "give it with --advertise")
		}
	}
	if i := slices.IndexFunc(s.members, s.isElsewhere); i >= 0 && public.IsLoopback() {
		return at, fmt.Errorf("this node's cluster has a member at %v, and %w", s.members[i], errLoopback)
	}

	at.Zone = cmp.Or(listen.Zone(), public.Zone(), s.interfaceOf(public), s.interfaceOf(listen))
	if wire.NeedsZone(listen) {
		listen = listen.WithZone(at.Zone)
	}
	at.Bind = netip.AddrPortFrom(listen, bind.Port())
	at.Advertised = netip.AddrPortFrom(public.WithZone(""), advertise.Port())
	return at, nil
}

// inPlaceOfLoopback returns the address that a misleading name was meant to be.
func (s *surroundings) inPlaceOfLoopback(bind endpoint, advertised netip.Addr) (netip.Addr, error) {
	if !advertised.IsLoopback() && s.interfaceOf(advertised) != "" {
		return advertised, nil
	}
	addr, err := s.reachable()
	if err != nil {
		err = fmt.Errorf("%s resolves to %v, which other hosts cannot dial, and %w", bind.misleading, bind.Addr(), err)
		return addr, hint.Add(err, "give this host's address with --bind, or %v for a cluster on this host alone", bind.Addr())
	}
	return addr, nil
}

// reachable returns the address by which peers can reach this host.
func (s *surroundings) reachable() (netip.Addr, error) {
	if s.onLoopback() {
		return s.previous, nil
	}
	if addr := s.towardsPeers(); addr.IsValid() {
		return addr, nil
	}
	candidates := s.candidates()
	switch {
	case slices.Contains(candidates, s.previous):
		return s.previous, nil
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) == 0:
		return netip.Addr{}, errors.New("this host has no address on a network")
	}
	return netip.Addr{}, fmt.Errorf("this host has several addresses, %v, and no route to a peer picks one", candidates)
}

// towardsPeers returns the address from which this host reaches most of its peers.
func (s *surroundings) towardsPeers() (best netip.Addr) {
	votes := map[netip.Addr]int{}
	for _, peer := range slices.Concat(s.sponsors(), s.members) {
		if wire.NeedsZone(peer) {
			peer = peer.WithZone(s.interfaceOf(s.previous))
		}
		if peer.IsLoopback() {
			continue
		}
		if source := s.source(peer); source.IsValid() {
			votes[source]++
			if votes[source] > votes[best] {
				best = source
			}
		}
	}
	return best
}

// guestNetworks begin the names of interfaces that lead only to a host's own
// containers and virtual machines.
var guestNetworks = []string{"docker", "br-", "podman", "cni", "flannel", "cali", "cilium", "kube-", "virbr", "lxcbr", "lxdbr", "incusbr", "vmnet", "vboxnet"}

// candidates returns the addresses that other hosts might dial; IPv6 only if there are no others.
func (s *surroundings) candidates() []netip.Addr {
	var v4, v6 []netip.Addr
	for _, own := range s.own {
		forGuests := slices.ContainsFunc(guestNetworks, func(prefix string) bool { return strings.HasPrefix(own.iface, prefix) })
		switch {
		case forGuests || !own.addr.IsGlobalUnicast():
		case own.addr.Is4():
			v4 = append(v4, own.addr)
		default:
			v6 = append(v6, own.addr)
		}
	}
	if len(v4) == 0 {
		return v6
	}
	return v4
}

// onLoopback reports whether the node is one of several that all run on loopback.
func (s *surroundings) onLoopback() bool {
	return s.previous.IsLoopback() && len(s.members) > 0 &&
		!slices.ContainsFunc(s.members, func(addr netip.Addr) bool { return !addr.IsLoopback() })
}

func (s *surroundings) isElsewhere(addr netip.Addr) bool {
	return !addr.IsLoopback() && s.interfaceOf(addr) == ""
}

// interfaceOf returns "" for an address that is not this host's.
func (s *surroundings) interfaceOf(addr netip.Addr) string {
	for _, own := range s.own {
		if own.addr == addr.WithZone("") {
			return own.iface
		}
	}
	return ""
}
