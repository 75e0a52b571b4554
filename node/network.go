package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// What address.go needs to know from the resolver and the kernel.

const defaultPort = 7946

// openPort listens for peers, at an address that they can reach.
func (n *Node) openPort(state membership.State) error {
	at, err := n.chooseAddresses(state)
	if err != nil {
		return err
	}
	n.port, err = wire.Listen(at, n.log)
	return err
}

func (n *Node) chooseAddresses(state membership.State) (wire.Addresses, error) {
	bind, err := resolveEndpoint(n.ctx, cmp.Or(n.config.Bind, "127.0.0.1"), defaultPort)
	if err != nil {
		return wire.Addresses{}, hint.Add(fmt.Errorf("cannot resolve the address to listen on: %w", err), "check --bind")
	}
	var advertise endpoint
	if n.config.Advertise != "" {
		advertise, err = resolveEndpoint(n.ctx, n.config.Advertise, 0)
		if err != nil {
			return wire.Addresses{}, hint.Add(fmt.Errorf("cannot resolve the address to advertise: %w", err), "check --advertise")
		}
	}
	return n.surroundings(state).choose(bind, advertise)
}

func (n *Node) surroundings(state membership.State) *surroundings {
	s := &surroundings{own: hostAddresses(), sponsors: sync.OnceValue(n.resolveSponsors), source: routeSource}
	if state.View == nil {
		return s
	}
	for _, member := range state.View.Members {
		addr, err := netip.ParseAddrPort(member.Addr)
		switch {
		case err != nil: // a founder that has never started
		case member.ID == state.ID:
			s.previous = addr.Addr()
		default:
			s.members = append(s.members, addr.Addr())
		}
	}
	return s
}

// resolveSponsors leaves out those that do not resolve soon. Joining reports them.
func (n *Node) resolveSponsors() (all []netip.Addr) {
	ctx, cancel := context.WithTimeout(n.ctx, 3*time.Second)
	defer cancel()
	found := make([][]netip.AddrPort, len(n.config.Join))
	var lookups sync.WaitGroup
	for i, sponsor := range n.config.Join {
		lookups.Go(func() { found[i], _ = resolve(ctx, sponsor, defaultPort) })
	}
	lookups.Wait()
	for _, address := range slices.Concat(found...) {
		all = append(all, address.Addr())
	}
	return all
}

// hostAddresses returns the addresses of the interfaces that are up. A sandbox may
// hide them, which matters only if there is an address to choose.
func hostAddresses() (all []hostAddress) {
	interfaces, _ := net.Interfaces()
	for _, iface := range interfaces {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, _ := iface.Addrs()
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				all = append(all, hostAddress{prefix.Addr(), iface.Name})
			}
		}
	}
	return all
}

// routeSource asks the kernel for a route. Connecting a UDP socket sends nothing.
func routeSource(to netip.Addr) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(to, defaultPort)))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

func resolveEndpoint(ctx context.Context, address string, port uint16) (endpoint, error) {
	all, err := resolve(ctx, address, port)
	if err != nil {
		return endpoint{}, err
	}
	if i := slices.IndexFunc(all, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() }); i >= 0 {
		return endpoint{AddrPort: all[i]}, nil
	}
	host, _, _ := splitAddress(address, port) // resolve has checked it
	_, notLiteral := netip.ParseAddr(host)
	lower := strings.ToLower(host)
	if notLiteral == nil || strings.Contains(lower, "localhost") || strings.Contains(lower, "loopback") {
		return endpoint{AddrPort: all[0]}, nil
	}
	return endpoint{AddrPort: all[0], misleading: host}, nil
}

// resolve returns the addresses of a host or host:port, IPv4 first.
func resolve(ctx context.Context, address string, port uint16) ([]netip.AddrPort, error) {
	host, port, err := splitAddress(address, port)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, cmp.Or(host, "0.0.0.0")) // LookupNetIP drops zones
	if err != nil {
		return nil, err
	}
	var all []netip.AddrPort
	for _, ip := range ips {
		addr, _ := netip.AddrFromSlice(ip.IP)
		all = append(all, netip.AddrPortFrom(addr.Unmap().WithZone(ip.Zone), port))
	}
	slices.SortStableFunc(all, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return all, nil
}

// splitAddress reads a host or host:port.
func splitAddress(address string, fallbackPort uint16) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return strings.Trim(address, "[]"), fallbackPort, nil
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%q has no valid port", address)
	}
	return host, uint16(number), nil
}
