package wire

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
)

const (
	slowDial  = time.Second // between dials to a member that is down, or has a relayed link
	slowRelay = 4           // of those dials for each search for a relay
)

// Introduce links to whichever agent is at addr, unless there is a link already.
func (m *Mesh) Introduce(addr string) error {
	err := m.dial(addr, nil, 0)
	if errors.Is(err, errRedundant) {
		return nil
	}
	return err
}

// dial connects to addr and, through each relay on the route, to target. A
// target of 0 is anyone.
func (m *Mesh) dial(addr string, route []membership.ID, target membership.ID) (err error) {
	dialer := net.Dialer{Timeout: handshakeTimeout}
	tcp, err := dialer.DialContext(m.ctx, "tcp", addr)
	if err != nil {
		return err
	}
	socket := netio.NewSocket(tcp)
	release := m.track(socket)
	defer func() {
		if err != nil {
			release()
		}
	}()
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))

	conn, stops := net.Conn(socket), append(slices.Clone(route), target)
	for i := 0; ; i++ {
		stop, mine := stops[i], hello{Identity: m.identity(), route: route}
		if i < len(route) {
			mine.relayTo = stops[i+1]
		}
		g, err := greet(tls.Client(conn, m.tls), socket, &mine)
		switch {
		case err != nil:
			return err
		case stop != 0 && g.peer.ID != stop:
			return fmt.Errorf("another node is at %s now", addr)
		case mine.relayTo == 0:
			return m.establish(g, route, release)
		}
		if _, err := g.readVerdict(); err != nil {
			return err
		}
		conn = g
	}
}

// maintain dials the members that lack a good link.
func (m *Mesh) maintain() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-timer.C:
		case <-m.nudge:
		}
		m.mu.Lock()
		for id, p := range m.peers {
			m.mendLocked(id, p)
		}
		timer.Reset(m.timing.Beat())
		m.mu.Unlock()
	}
}

// mendLocked starts a new attempt each beat, without giving up on the old link
// or on earlier attempts. TCP's own retries back off for longer than a lease
// can spare, and a link that only seemed silent costs nothing this way.
func (m *Mesh) mendLocked(id membership.ID, p *peer) {
	if p.link != nil && p.link.silentFor() > 2*m.timing.Lease {
		p.link.socket.Close()
	}
	if !p.member {
		if p.link == nil {
			delete(m.peers, id)
		}
		return
	}
	now, works := boottime.Now(), m.worksLocked(p.link)
	if works {
		p.outSince = 0
	} else {
		p.outSince = cmp.Or(p.outSince, now)
	}
	if works && len(p.link.route) == 0 || now < p.nextDial {
		return
	}
	urgent := !works && (p.active || now.Sub(p.outSince) < m.timing.Lease)
	if p.nextDial = now.Add(slowDial); urgent {
		p.nextDial = now.Add(m.timing.Beat() / 2)
	}
	p.dials++
	for _, addr := range slices.Compact([]string{p.viewAddr, p.newerAddr}) {
		m.tryLocked(addr, nil, id)
	}
	if !works && now.Sub(p.outSince) >= m.timing.Beat() && (urgent || p.dials%slowRelay == 0) {
		if route := m.routeLocked(id); route != nil {
			m.tryLocked(m.peers[route[0]].newerAddr, route, id)
		}
	}
}

func (m *Mesh) tryLocked(addr string, route []membership.ID, target membership.ID) {
	if addr == "" {
		return
	}
	m.goLocked(func() {
		if err := m.dial(addr, route, target); err != nil {
			m.logRefusal(addr, err)
		}
	})
}
