package wire

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/remote"
)

// Bounds on what strangers can cost.
const (
	// Of each of these kinds of connection, a new one closes the oldest. When a member
	// dies, all its clients connect to the others at once, and speak only then.
	maxUnsorted     = 4096 // that have not said what they are
	maxUnproven     = 512  // of members and gossip, that have not shown the cluster key
	maxHello        = 8 << 10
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
// TCP connections that begin like TLS, which are lock links and clients. memberlist's
// own transport would listen on every interface if given an address with a zone.
type Port struct {
	Addresses // with the ports filled in
	Log       zerolog.Logger

	listeners []*net.TCPListener
	udp       *net.UDPConn
	streams   chan net.Conn
	packets   chan *memberlist.Packet
	closed    chan struct{}
	readers   sync.WaitGroup

	unsorted, unproven *netio.Lobby
	member             func(*netio.Socket)
	client             func(*netio.Socket, *tls.ClientHelloInfo)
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
		unsorted: netio.NewLobby(min(maxUnsorted, netio.MaxFiles()/4)), unproven: netio.NewLobby(maxUnproven),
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

// Serve starts sorting connections. Once member or client returns, the connection is
// no longer the port's concern. A client's TLS hello is left to be read again.
func (p *Port) Serve(member func(*netio.Socket), client func(*netio.Socket, *tls.ClientHelloInfo)) {
	p.member, p.client = member, client
	p.keepReading(p.packetReader())
	for _, listener := range p.listeners {
		p.keepReading(func() error {
			conn, err := listener.Accept()
			if err == nil {
				socket := netio.NewSocket(conn)
				go p.sort(socket, p.unsorted.Enter(socket))
				runtime.Gosched() // or a burst could fill the lobby before any of it is looked at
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

// sort gives a connection to memberlist, the mesh or the clients' door, by its first bytes.
func (p *Port) sort(conn *netio.Socket, sorted func()) {
	const tlsHandshake = 0x16 // no memberlist stream starts with it
	_ = conn.SetReadDeadline(time.Now().Add(firstByteWait))
	first, err := conn.Peek()
	var hello *tls.ClientHelloInfo
	if err == nil && first == tlsHandshake {
		hello, err = peekHello(conn)
	}
	sorted()
	switch {
	case err != nil:
		conn.Close()
	case hello == nil:
		p.unproven.Enter(conn) // for good: memberlist does not say when it is done
		select {
		case p.streams <- limited{conn, io.LimitReader(conn, maxGossipStream)}:
		case <-p.closed:
			conn.Close()
		}
	case remote.IsClient(hello):
		_ = conn.SetReadDeadline(time.Time{})
		p.client(conn, hello)
	default:
		defer p.unproven.Enter(conn)()
		p.member(conn)
	}
}

// peekHello returns a connection's TLS hello, and leaves it to be read.
func peekHello(conn *netio.Socket) (hello *tls.ClientHelloInfo, err error) {
	var seen bytes.Buffer
	tap := mute{limited{conn, io.TeeReader(io.LimitReader(conn, maxHello), &seen)}}
	err = tls.Server(tap, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = &tls.ClientHelloInfo{ServerName: h.ServerName, SupportedProtos: h.SupportedProtos}
		return nil, errors.ErrUnsupported // which ends the handshake before it costs anything
	}}).Handshake()
	if hello == nil {
		return nil, err
	}
	conn.Unread(seen.Bytes())
	return hello, nil
}

// mute is a connection that drops what is written to it.
type mute struct{ net.Conn }

func (mute) Write(p []byte) (int, error) { return len(p), nil }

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
