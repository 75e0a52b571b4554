package wire

import (
	"cmp"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/membership"
)

// One broken link would stall the lock algorithm, though both ends are well.
// So they connect through a neighbour, who only splices bytes: the ends run
// their own TLS inside, and the link is a remade connection like any other.

// routeLocked picks a neighbour to try as the last relay to target.
func (m *Mesh) routeLocked(target membership.ID) []membership.ID {
	var routes [][]membership.ID
	for id, p := range m.peers {
		if !m.worksLocked(p.link) {
			continue
		}
		route := append(slices.Clone(p.link.route), id)
		if len(route) <= maxRelays && !slices.Contains(route, target) && m.peers[route[0]] != nil {
			routes = append(routes, route)
		}
	}
	if len(routes) == 0 {
		return nil
	}
	return routes[rand.N(len(routes))]
}

// relay splices g to the node that it asks for, if that is a direct neighbour.
func (m *Mesh) relay(g *greeted, release func()) error {
	next, ok := m.Links()[g.peer.relayTo]
	if !ok || next.Relayed {
		return cmp.Or(frame.Write(g, verdictOf(errNoRoute)), errNoRoute)
	}
	dialer := net.Dialer{Timeout: handshakeTimeout}
	onward, err := dialer.DialContext(m.ctx, "tcp", next.Addr)
	if err != nil {
		return err
	}
	releaseOnward := m.track(onward)
	end := func() {
		release()
		releaseOnward()
	}
	if err := frame.Write(g, &verdict{}); err != nil {
		end()
		return err
	}
	_ = g.socket.SetDeadline(time.Time{})
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, way := range [][2]net.Conn{{g, onward}, {onward, g}} {
		m.goLocked(func() {
			_, _ = io.Copy(way[0], way[1])
			end()
		})
	}
	return nil
}
