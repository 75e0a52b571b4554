package wire

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
)

var errOtherNode = errors.New("another node has that address now")

// Introduce links to whichever agent is at addr, unless there is a link already.
// The mesh dials members by itself, so for those it only reports the last failure.
func (m *Mesh) Introduce(addr string) error {
	if known, err := m.outcomeAt(addr); known {
		return err
	}
	err := m.dial(addr, nil, 0)
	if errors.Is(err, errRedundant) {
		return nil
	}
	return err
}

// outcomeAt returns what would come of dialing addr, if that is known.
func (m *Mesh) outcomeAt(addr string) (known bool, err error) {
	addr = withoutZone(addr)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.peers {
		if m.worksLocked(p.link) && p.link.peer.Addr == addr {
			return true, nil
		}
	}
	for _, p := range m.peers {
		if p.member && p.addr() == addr && !errors.Is(p.failure, errOtherNode) {
			return true, p.failure
		}
	}
	return false, nil
}

// dial connects to addr and, through each relay on the route, to target. A
// target of 0 is anyone.
func (m *Mesh) dial(addr string, route []membership.ID, target membership.ID) error {
	socket, release, err := m.connect(addr, handshakeTimeout)
	if err != nil {
		return err
	}
	return m.handshake(socket, release, route, target)
}

// connect is the cheap half of a dial. Call release when done with the socket.
func (m *Mesh) connect(addr string, timeout time.Duration) (_ *netio.Socket, release func(), err error) {
	dialer := net.Dialer{Timeout: timeout}
	tcp, err := dialer.DialContext(m.ctx, "tcp", withZone(addr, m.zone()))
	if err != nil {
		return nil, nil, err
	}
	socket := netio.NewSocket(tcp)
	return socket, m.track(socket), nil
}

// handshake makes a link of a new connection, or else releases it.
func (m *Mesh) handshake(socket *netio.Socket, release func(), route []membership.ID, target membership.ID) error {
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	g, err := m.greetAlong(socket, route, target)
	if err == nil {
		err = m.establish(&link{greeted: g, route: route}, release)
	}
	if err != nil {
		release()
	}
	return err
}

// greetAlong greets each relay in turn and then target, each inside the last one's TLS.
func (m *Mesh) greetAlong(socket *netio.Socket, route []membership.ID, target membership.ID) (*greeted, error) {
	paced := &pacedConn{Conn: socket, pacer: m.outgoing}
	paced.begin()
	defer paced.end()

	conn, stops := net.Conn(paced), append(slices.Clone(route), target)
	for i := 0; ; i++ {
		stop, mine := stops[i], hello{Identity: m.identity(), route: route}
		if i < len(route) {
			mine.relayTo = stops[i+1]
		}
		g, err := greet(tls.Client(conn, m.tls), socket, &mine)
		if handler, ok := m.handler.(DialHandler); ok && err == nil {
			handler.Dialed()
		}
		switch {
		case err != nil:
			return nil, err
		case stop != 0 && g.peer.ID != stop:
			return nil, fmt.Errorf("%v: %w", socket.RemoteAddr(), errOtherNode)
		case mine.relayTo == 0:
			return g, nil
		}
		if _, err := g.readVerdict(); err != nil {
			return nil, err
		}
		conn = g
	}
}

// dialMember makes one try at a direct link, as far as the policy allows.
func (m *Mesh) dialMember(p *peer, addr string, timeout time.Duration) {
	socket, release, err := m.connect(addr, timeout)
	if err != nil {
		m.noteDial(p, addr, err)
		return
	}
	m.mu.Lock()
	s := m.situationLocked(p)
	wanted := p.redial.startHandshake(s)
	m.mu.Unlock()
	if !wanted {
		release()
		return
	}

	err = m.giveWay(p, socket, s.headStart())
	if err == nil {
		err = m.handshake(socket, release, nil, p.id)
	} else {
		release()
	}
	m.noteDial(p, addr, err)
	m.mu.Lock()
	p.redial.endHandshake(m.situationLocked(p))
	m.mu.Unlock()
	m.wake()
}

// giveWay leaves the peer time to make the link. It reads meanwhile, to notice
// at once if the connection is reset.
func (m *Mesh) giveWay(p *peer, socket *netio.Socket, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	_ = socket.SetReadDeadline(time.Now().Add(wait))
	if _, err := socket.Peek(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kindLocked(p.link) == directLink {
		return errRedundant
	}
	return nil
}

// noteDial records how a dial to a member ended, and tells the handler when
// the member begins to refuse them.
func (m *Mesh) noteDial(p *peer, addr string, err error) {
	if errors.Is(err, errRedundant) {
		err = nil
	}
	if err != nil {
		m.logFailure(addr, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if addr != p.addr() { // it has moved, so this says nothing about it
		return
	}
	p.failure = err
	// While a link remains, even a silent one, the refusal may be a firewall's.
	if p.link != nil || p.redial.refused || !errors.Is(err, syscall.ECONNREFUSED) {
		return
	}
	p.redial.refused = true
	if handler, ok := m.handler.(DialHandler); ok {
		m.tellLocked(p, func() { handler.Refused(p.id) })
	}
}

// addr is the latest address that is known for the peer.
func (p *peer) addr() string { return cmp.Or(p.newerAddr, p.viewAddr) }
