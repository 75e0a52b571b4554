package wire

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/netio"
)

// Bounds on what strangers can cost.
const (
	maxUnproven     = 512 // connections; a new one closes the oldest
	maxGossipStream = 256 << 10
	firstByteWait   = 3 * time.Second
)

// Port is the node's one port. It is memberlist's transport, but hands over the
// TCP connections that begin like TLS, which are lock links.
type Port struct {
	*memberlist.NetTransport
	// Advertised is the address that peers dial.
	Advertised netip.AddrPort
	// Log is where memberlist writes.
	Log *log.Logger

	gossip chan net.Conn
	closed chan struct{}

	mu       sync.Mutex
	unproven [maxUnproven]net.Conn
	next     int
}

// Listen binds TCP and UDP. If advertise has no address or no port, the bound
// one stands in. Call Serve next.
func Listen(bind, advertise netip.AddrPort, logger zerolog.Logger) (*Port, error) {
	config := &memberlist.NetTransportConfig{
		BindAddrs: []string{bind.Addr().String()}, BindPort: int(bind.Port()), Logger: debugLogger(logger),
	}
	inUse := func(err error) bool { return err != nil && strings.Contains(err.Error(), "address already in use") }
	transport, err := memberlist.NewNetTransport(config)
	for tries := 0; inUse(err) && bind.Port() == 0 && tries < 20; tries++ { // the port picked for TCP was taken for UDP
		transport, err = memberlist.NewNetTransport(config)
	}
	if inUse(err) {
		return nil, fmt.Errorf("cannot listen on %v: address already in use; stop what is using that port, or choose another with --bind", bind)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %v; --bind must be an address of this host: %w", bind, err)
	}
	p := &Port{NetTransport: transport, Log: config.Logger, gossip: make(chan net.Conn), closed: make(chan struct{})}

	addr, port := advertise.Addr(), advertise.Port()
	if !addr.IsValid() {
		ip, _, _ := transport.FinalAdvertiseAddr("", 0)
		addr, _ = netip.AddrFromSlice(ip)
	}
	if port == 0 {
		port = uint16(transport.GetAutoBindPort())
	}
	if p.Advertised = netip.AddrPortFrom(addr.Unmap(), port); !addr.IsValid() || addr.IsUnspecified() {
		return nil, errors.Join(fmt.Errorf("peers cannot dial %v; give this host's address with --advertise", bind), p.Shutdown())
	}
	return p, nil
}

// Serve starts sorting connections. Once accept returns, the connection is no
// longer the port's concern.
func (p *Port) Serve(accept func(*netio.Socket)) {
	go func() {
		for {
			select {
			case conn := <-p.NetTransport.StreamCh():
				socket := netio.NewSocket(conn)
				go p.sort(socket, p.enrol(socket), accept)
			case <-p.closed:
				return
			}
		}
	}()
}

func (p *Port) enrol(conn net.Conn) (slot int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot, p.next = p.next, (p.next+1)%maxUnproven
	if oldest := p.unproven[slot]; oldest != nil {
		oldest.Close()
	}
	p.unproven[slot] = conn
	return slot
}

func (p *Port) sort(conn *netio.Socket, slot int, accept func(*netio.Socket)) {
	const tlsHandshake = 0x16 // no memberlist stream starts with it
	_ = conn.SetReadDeadline(time.Now().Add(firstByteWait))
	first, err := conn.Peek()
	if err != nil {
		conn.Close()
		return
	}
	if first != tlsHandshake {
		select {
		case p.gossip <- limited{conn, io.LimitReader(conn, maxGossipStream)}:
		case <-p.closed:
			conn.Close()
		}
		return
	}
	accept(conn)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unproven[slot] == conn {
		p.unproven[slot] = nil
	}
}

// StreamCh gives memberlist the connections that are its own.
func (p *Port) StreamCh() <-chan net.Conn { return p.gossip }

// Shutdown frees the port. memberlist calls it once it has been started.
func (p *Port) Shutdown() error {
	defer close(p.closed) // the listener needs draining until it has stopped
	go func() {
		for {
			select {
			case <-p.PacketCh():
			case conn := <-p.NetTransport.StreamCh():
				conn.Close()
			case <-p.closed:
				return
			}
		}
	}()
	return p.NetTransport.Shutdown()
}

// limited is a connection that is read only so far.
type limited struct {
	net.Conn
	allowed io.Reader
}

func (l limited) Read(p []byte) (int, error) { return l.allowed.Read(p) }

// debugLogger files all that memberlist says under debug. Its errors are about
// stray packets and single probes; the node logs what an operator can act on.
func debugLogger(logger zerolog.Logger) *log.Logger { return log.New(debugWriter{logger}, "", 0) }

type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Str("text", strings.TrimSpace(string(line))).Msg("gossip")
	return len(line), nil
}
