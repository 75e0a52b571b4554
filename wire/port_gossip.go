package wire

import (
	"bytes"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
)

var _ memberlist.Transport = (*Port)(nil)

// FinalAdvertiseAddr tells memberlist the address that peers dial.
func (p *Port) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return p.Advertised.Addr().AsSlice(), int(p.Advertised.Port()), nil
}

// StreamCh gives memberlist the connections that are its own.
func (p *Port) StreamCh() <-chan net.Conn { return p.streams }

// PacketCh gives memberlist its packets.
func (p *Port) PacketCh() <-chan *memberlist.Packet { return p.packets }

// DialTimeout makes a connection for memberlist.
func (p *Port) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	return net.DialTimeout("tcp", withZone(addr, p.Zone), timeout)
}

// WriteTo sends a packet for memberlist.
func (p *Port) WriteTo(packet []byte, addr string) (sent time.Time, err error) {
	to, err := netip.ParseAddrPort(withZone(addr, p.Zone))
	if err == nil {
		_, err = p.udp.WriteToUDPAddrPort(packet, to)
	}
	return time.Now(), err
}

// packetReader returns a function that passes one packet to memberlist.
func (p *Port) packetReader() func() error {
	buffer := make([]byte, 64<<10)
	return func() error {
		n, from, err := p.udp.ReadFrom(buffer)
		if err != nil || n == 0 {
			return err
		}
		select {
		case p.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-p.closed:
		}
		return nil
	}
}
