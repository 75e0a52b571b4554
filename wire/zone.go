package wire

import "net/netip"

// An IPv6 link-local address needs a zone, which names an interface of the host
// that uses it. So such addresses travel without one, and each host adds its own.

// withZone adds zone to an address:port that needs one.
func withZone(addr, zone string) string {
	parsed, err := netip.ParseAddrPort(addr)
	if err != nil || !NeedsZone(parsed.Addr()) {
		return addr
	}
	return netip.AddrPortFrom(parsed.Addr().WithZone(zone), parsed.Port()).String()
}

func withoutZone(addr string) string {
	parsed, err := netip.ParseAddrPort(addr)
	if err != nil {
		return addr
	}
	return netip.AddrPortFrom(parsed.Addr().WithZone(""), parsed.Port()).String()
}

// NeedsZone reports whether addr cannot be used until it is given a zone.
func NeedsZone(addr netip.Addr) bool {
	return addr.Is6() && addr.IsLinkLocalUnicast() && addr.Zone() == ""
}

// UseZone names the interface on which link-local peers are dialed.
func (m *Mesh) UseZone(zone string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.localZone = zone
}

func (m *Mesh) zone() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.localZone
}
