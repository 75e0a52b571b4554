package node

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/wire"
)

func TestWhichAddressIsChosen(t *testing.T) {
	const (
		plain   = "lo=127.0.0.1 docker0=172.17.0.1 eth0=10.0.0.1 eth0=fe80::1 eth0=fd00::1"
		twoNICs = plain + " eth1=10.0.1.1"
	)
	// Addresses are numbers; db1 is a name for 127.0.1.1.
	for _, test := range []struct{ host, bind, advertise, previous, members, sponsors, want string }{
		{host: plain, bind: "127.0.0.1", want: "127.0.0.1 as 127.0.0.1"},
		{host: plain, bind: "127.0.0.1", members: "10.0.0.1", want: "127.0.0.1 as 127.0.0.1"},
		{host: plain, bind: "127.0.0.1", members: "10.0.0.2", want: "has a member at 10.0.0.2"},
		{host: plain, bind: "127.0.0.1", advertise: "10.0.0.9", members: "10.0.0.2", want: "127.0.0.1 as 10.0.0.9"},
		{host: plain, bind: "0.0.0.0", want: "0.0.0.0 as 10.0.0.1"},
		{host: plain, bind: "::", sponsors: "127.0.0.1", want: ":: as 10.0.0.1"},
		{host: plain, bind: "0.0.0.0", previous: "172.17.0.1", want: "as 10.0.0.1"},
		{host: plain, bind: "0.0.0.0", sponsors: "172.17.0.2", want: "as 172.17.0.1"},
		{host: plain, bind: "0.0.0.0", advertise: "0.0.0.0", want: "peers cannot dial"},
		{host: twoNICs, bind: "0.0.0.0", want: "several addresses, [10.0.0.1 10.0.1.1]"},
		{host: twoNICs, bind: "0.0.0.0", previous: "10.0.1.1", want: "as 10.0.1.1"},
		{host: twoNICs, bind: "0.0.0.0", members: "10.0.0.2 10.0.1.3 10.0.1.4", want: "as 10.0.1.1"},
		{host: plain, bind: "db1", want: "10.0.0.1 as 10.0.0.1"},
		{host: plain, bind: "db1", previous: "127.0.1.1", sponsors: "127.0.1.1", want: "10.0.0.1 as 10.0.0.1"},
		{host: plain, bind: "db1", previous: "127.0.1.1", members: "127.0.1.1", want: "127.0.1.1 as 127.0.1.1"},
		{host: plain, bind: "10.0.0.1", advertise: "db1", want: "10.0.0.1 as 10.0.0.1"},
		{host: twoNICs, bind: "db1", sponsors: "127.0.1.1 10.0.1.2", want: "10.0.1.1 as 10.0.1.1"},
		{host: twoNICs, bind: "db1", advertise: "10.0.1.1", want: "10.0.1.1 as 10.0.1.1"},
		{host: "lo=127.0.0.1", bind: "db1", want: "db1 resolves to 127.0.1.1"},
		{host: plain, bind: "fe80::1%eth0", want: "fe80::1%eth0 as fe80::1 on eth0"},
		{host: plain, bind: "fe80::1", want: "fe80::1%eth0 as fe80::1 on eth0"},
		{host: plain, bind: "::", advertise: "fe80::1%eth0", want: ":: as fe80::1 on eth0"},
	} {
		s := surroundings{members: addrs(test.members), sponsors: func() []netip.Addr { return addrs(test.sponsors) }}
		s.previous, _ = netip.ParseAddr(test.previous)
		for _, entry := range strings.Fields(test.host) {
			iface, addr, _ := strings.Cut(entry, "=")
			s.own = append(s.own, hostAddress{netip.MustParseAddr(addr), iface})
		}
		s.source = func(to netip.Addr) netip.Addr {
			for _, own := range s.own {
				if netip.PrefixFrom(own.addr, 24).Contains(to) {
					return own.addr
				}
			}
			return netip.Addr{}
		}
		at, err := s.choose(endpointOf(test.bind), endpointOf(test.advertise))
		got := fmt.Sprint(at.Bind.Addr(), " as ", at.Advertised.Addr(), " on ", at.Zone)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) || strings.Contains(got, "--") {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func addrs(text string) (all []netip.Addr) {
	for _, addr := range strings.Fields(text) {
		all = append(all, netip.MustParseAddr(addr))
	}
	return all
}

func endpointOf(text string) endpoint {
	if text == "db1" {
		return endpoint{netip.MustParseAddrPort("127.0.1.1:7946"), text}
	}
	addr, _ := netip.ParseAddr(text)
	return endpoint{AddrPort: netip.AddrPortFrom(addr, 7946)}
}

func TestEachCauseIsGivenOnceWithItsSponsors(t *testing.T) {
	refused := func(port int) error {
		return &net.OpError{Op: "dial", Addr: &net.TCPAddr{Port: port}, Err: syscall.ECONNREFUSED}
	}
	got := summarize([]attempt{
		{"db1", wire.ErrNoCluster}, {"db2", errors.Join(refused(1), refused(2))}, {"db3", wire.ErrNoCluster}, {"db4", refused(3)},
	})
	if want := "db1, db3: not in a cluster either; db2, db4: connection refused"; got.Error() != want {
		t.Errorf("got %q", got)
	}
}
