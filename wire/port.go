package wire

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/netio"
)

// Bounds on what strangers can cost.
const (
	maxUnproven     = 512 // connections; a new one closes the oldest
	maxGossipStream = 256 << 10
	firstByteWait   = 3 * time.Second
)

// Addresses says where a node listens, and where its peers find it.
type Addresses struct {
	Bind netip.AddrPort // port 0 picks a free one
	// Alias, if set, is a second address on which to take connections.
	Alias netip.Addr
	// Advertised is what peers dial. It has no zone, and port 0 means the bound one.
	Advertised netip.AddrPort
	// Zone is the interface on which link-local peers are.
	Zone string
}

// Port is the node's one port. It is memberlist's transport, but hands over the
// TCP connections that begin like TLS, which are lock links. memberlist's own
// transport would listen on every interface if given an address with a zone.
type Port struct {
	Addresses // with the ports filled in
	Log       zerolog.Logger

	listeners []*net.TCPListener
	udp       *net.UDPConn
	streams   chan net.Conn
	packets   chan *memberlist.Packet
	closed    chan struct{}
	readers   sync.WaitGroup

	mu       sync.Mutex
	unproven [maxUnproven]net.Conn
	next     int
}

// Listen binds TCP and UDP. Call Serve next.
func Listen(at Addresses, log zerolog.Logger) (*Port, error) {
	p, err := listen(at, log)
	// A port that was free for TCP may be taken for UDP.
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && at.Bind.Port() == 0 && tries < 20; tries++ {
		p, err = listen(at, log)
	}
	if err == nil {
		return p, nil
	}
	advice := "--bind must be an address of this host"
	if errors.Is(err, syscall.EADDRINUSE) {
		advice = "stop what is using that port, or choose another with --bind"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return nil, hint.Add(fmt.Errorf("cannot listen on %v: %w", at.Bind, err), "%s", advice)
}

func listen(at Addresses, log zerolog.Logger) (*Port, error) {
	p := &Port{
		Addresses: at, Log: log,
		streams: make(chan net.Conn), packets: make(chan *memberlist.Packet), closed: make(chan struct{}),
	}
	if err := p.open(); err != nil {
		_ = p.Shutdown()
		return nil, err
	}
	if p.Advertised.Port() == 0 {
		p.Advertised = netip.AddrPortFrom(p.Advertised.Addr(), p.Bind.Port())
	}
	return p, nil
}

func (p *Port) open() (err error) {
	for _, addr := range []netip.Addr{p.Bind.Addr(), p.Alias} {
		if !addr.IsValid() {
			continue
		}
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, p.Bind.Port())))
		if err != nil {
			return err
		}
		p.listeners = append(p.listeners, listener)
		p.Bind = netip.AddrPortFrom(p.Bind.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
	}
	p.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(p.Bind))
	return err
}

// Serve starts sorting connections. Once accept returns, the connection is no
// longer the port's concern.
func (p *Port) Serve(accept func(*netio.Socket)) {
	p.keepReading(p.packetReader())
	for _, listener := range p.listeners {
		p.keepReading(func() error {
			conn, err := listener.Accept()
			if err == nil {
				socket := netio.NewSocket(conn)
				go p.sort(socket, p.enrol(socket), accept)
			}
			return err
		})
	}
}

// keepReading calls read until the port is shut down. It pauses after an error,
// which is most likely a lack of descriptors.
func (p *Port) keepReading(read func() error) {
	p.readers.Go(func() {
		for {
			err := read()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				p.Log.Debug().Err(err).Msg("cannot read from the port")
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
}

// enrol counts conn among the connections that have not shown the cluster key.
func (p *Port) enrol(conn net.Conn) (slot int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot = p.next
	p.next = (slot + 1) % maxUnproven
	if oldest := p.unproven[slot]; oldest != nil {
		oldest.Close()
	}
	p.unproven[slot] = conn
	return slot
}

// sort gives a connection to memberlist or to accept, by its first byte.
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
		case p.streams <- limited{conn, io.LimitReader(conn, maxGossipStream)}:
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

// Shutdown frees the port. memberlist calls it once it has been started.
func (p *Port) Shutdown() error {
	close(p.closed)
	for _, listener := range p.listeners {
		listener.Close()
	}
	if p.udp != nil {
		p.udp.Close()
	}
	p.readers.Wait()
	return nil
}

// limited is a connection that is read only so far.
type limited struct {
	net.Conn
	allowed io.Reader
}

func (l limited) Read(p []byte) (int, error) { return l.allowed.Read(p) }
