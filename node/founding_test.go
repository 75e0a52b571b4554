package node

import (
	"net/netip"
	"testing"
)

func TestWhichAddressesOfANameMustAnswer(t *testing.T) {
	v4, v6 := netip.MustParseAddrPort("192.0.2.1:7946"), netip.MustParseAddrPort("[2001:db8::1]:7946")
	loopback := netip.MustParseAddrPort("127.0.1.1:7946")
	for _, test := range []struct {
		address netip.AddrPort
		ofName  []netip.AddrPort
		own     string
		want    bool
	}{
		{v4, []netip.AddrPort{v4, v6}, "192.0.2.9", true},
		{v6, []netip.AddrPort{v4, v6}, "192.0.2.9", false},
		{v4, []netip.AddrPort{v4, v6}, "2001:db8::9", false},
		{v6, []netip.AddrPort{v6}, "192.0.2.9", true},
		{loopback, []netip.AddrPort{loopback}, "192.0.2.9", false},
		{loopback, []netip.AddrPort{loopback}, "127.0.0.1", true},
	} {
		if got := mustAnswer(test.address, test.ofName, netip.MustParseAddr(test.own)); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
