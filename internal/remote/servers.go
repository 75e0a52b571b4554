package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

const (
	defaultPort = "7946"
	maxServers  = 256 // names in the list, and addresses that one dial tries
)

// parseServers returns each server as host:port. An item may hold several, with
// commas or spaces between them.
func parseServers(items []string) (servers []string, err error) {
	for _, text := range strings.FieldsFunc(strings.Join(items, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		host, port, err := net.SplitHostPort(text)
		if err != nil {
			host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), defaultPort
		}
		if !isHost(host) || strings.Contains(text, "/") {
			return nil, fmt.Errorf("%q is not a server's address, such as lock1, 10.0.0.1:7946 or [fd00::1]:7946", text)
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, fmt.Errorf("the port in %q is not a number from 1 to 65535", text)
		}
		servers = append(servers, net.JoinHostPort(host, port))
	}
	switch {
	case len(servers) == 0:
		return nil, errors.New("the list of servers is empty")
	case len(servers) > maxServers:
		return nil, fmt.Errorf("the list has %d servers; the limit is %d", len(servers), maxServers)
	}
	return servers, nil
}

// isHost accepts an IP address or a host name, but not a mistyped IPv4 address.
func isHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !strings.ContainsRune("0123456789.-_", r)
	}
	return strings.ContainsFunc(host, unicode.IsLetter) && !strings.ContainsFunc(host, foreign)
}

// resolve returns the addresses of a host:port.
func (d *Dialer) resolve(ctx context.Context, server string) (addrs []string, err error) {
	host, port, _ := net.SplitHostPort(server) // parseServers made it
	hosts, err := d.lookup(ctx, host)
	for _, host := range hosts {
		addrs = append(addrs, net.JoinHostPort(host, port))
	}
	if dns, ok := errors.AsType[*net.DNSError](err); err == nil || ok && dns.IsNotFound {
		d.known.Store(server, addrs)
	}
	return addrs, err
}

// recall returns the addresses from DNS's last answer about a server.
func (d *Dialer) recall(server string) []string {
	known, _ := d.known.Load(server)
	addrs, _ := known.([]string)
	return addrs
}
