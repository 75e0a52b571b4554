package wire

import (
	"cmp"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/membership"
)

// One broken link would stall the lock algorithm, though both ends are well.
// So they connect through a neighbour, who only splices bytes: the ends run
// their own TLS inside, and the link is a remade connection like any other.

// maxSearches bounds the searches under way, each of which costs two handshakes or more.
const maxSearches = 4

// Reroute starts the search for a relay to a member at once, without waiting for
// its link to be silent for long. The link stays until another replaces it, and a
// frame on it ends the search. Reroute never waits, and may be called at any rate.
func (m *Mesh) Reroute(peer membership.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[peer]
	if p == nil || !p.member {
		return
	}
	if p.link != nil {
		p.link.doubted.Store(true)
	}
	s := m.situationLocked(p)
	p.redial.observe(s)
	p.redial.hurrySearch(s)
	m.wake()
}

// searchLocked tries one route to p, if there is any.
func (m *Mesh) searchLocked(p *peer, s situation) {
	if m.searches == maxSearches {
		return
	}
	route := m.routeLocked(p)
	if route == nil {
		return
	}
	addr := m.peers[route[0]].addr()
	m.searches++
	p.redial.startSearch(s)
	m.goLocked(func() {
		if err := m.dial(addr, route, p.id); err != nil {
			m.logFailure(addr, err)
		}
		m.mu.Lock()
		m.searches--
		p.redial.endSearch(m.situationLocked(p))
		m.mu.Unlock()
		m.wake()
	})
}

// routeLocked picks a neighbour to try as the last relay to target. Searches
// take the neighbours in turn, from a random start.
func (m *Mesh) routeLocked(target *peer) []membership.ID {
	var routes [][]membership.ID
	for _, id := range slices.Sorted(maps.Keys(m.peers)) {
		p := m.peers[id]
		if !p.redial.canRelay(m.situationLocked(p)) {
			continue
		}
		route := append(slices.Clone(p.link.route), id)
		if len(route) <= maxRelays && !slices.Contains(route, target.id) && m.peers[route[0]] != nil {
			routes = append(routes, route)
		}
	}
	if len(routes) == 0 {
		return nil
	}
	target.relayTurn++
	return routes[target.relayTurn%uint(len(routes))]
}

// relay splices g to the node that it asks for, if that is a direct neighbour.
func (m *Mesh) relay(g *greeted, release func()) error {
	next, ok := m.Links()[g.peer.relayTo]
	if !ok || next.Relayed {
		return cmp.Or(frame.Write(g, verdictOf(errNoRoute)), errNoRoute)
	}
	onward, releaseOnward, err := m.connect(next.Addr, slowDial) // the caller has others to try
	if err != nil {
		return err
	}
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
