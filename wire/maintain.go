package wire

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
)

// maintain mends links, when redial.go says so, until the mesh is closed.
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
		timer.Reset(m.mend())
	}
}

// mend starts the dials that are due, and returns the time until its next call.
func (m *Mesh) mend() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	members, reached := 1, 1
	for id, p := range m.peers {
		// A silent link stays until it is replaced, since it may only seem dead.
		if p.link != nil && p.link.silentFor() > 2*m.timing.Lease {
			p.link.socket.Close()
		}
		if !p.member && p.link == nil {
			delete(m.peers, id)
		}
		if p.member {
			members++
			if m.worksLocked(p.link) {
				reached++
			}
		}
	}
	m.quorate = reached > members/2

	wake := boottime.Now().Add(m.timing.Beat())
	for _, p := range m.peers {
		s := m.situationLocked(p)
		p.redial.observe(s)
		if p.member {
			m.mendLocked(p, s)
			wake = min(wake, p.redial.wake(s))
		}
	}
	return wake.Sub(boottime.Now())
}

func (m *Mesh) mendLocked(p *peer, s situation) {
	if p.redial.searchDue(s) {
		m.searchLocked(p, s)
	}
	timeout, due := p.redial.dial(s)
	if !due {
		return
	}
	for _, addr := range slices.Compact([]string{p.viewAddr, p.newerAddr}) {
		if addr != "" {
			m.goLocked(func() { m.dialMember(p, addr, timeout) })
		}
	}
}

func (m *Mesh) situationLocked(p *peer) situation {
	founding := p.founder && p.last == nil && m.timing.Rest > 0
	return situation{
		now: boottime.Now(), timing: m.timing, link: m.kindLocked(p.link),
		active: p.active, quorate: m.quorate,
		// A process that has just started goes first: its peers have backed off.
		yields:   (p.last != nil || founding) && p.id < m.self.ID,
		founding: founding,
		chance:   rand.Float64(),
	}
}

func (m *Mesh) kindLocked(l *link) linkKind {
	switch {
	case !m.worksLocked(l) || l.doubted.Load():
		return noLink
	case len(l.route) > 0:
		return relayedLink
	}
	return directLink
}

// wake makes maintain look again.
func (m *Mesh) wake() {
	select {
	case m.nudge <- struct{}{}:
	default:
	}
}
