package wire

import (
	"cmp"
	"crypto/tls"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
)

// maxBacklog holds a request for every claim that a node may have, with the
// longest names. Past it the link is dropped and remade.
const maxBacklog = 320 << 20

// link is the connection to a peer.
type link struct {
	*greeted
	route      []membership.ID // the relays between here and there
	generation uint64
	out        *netio.Outbox
	heard      atomic.Int64 // when the last frame came
	done       chan struct{}
}

func (l *link) silentFor() time.Duration { return boottime.Now().Sub(clock.Time(l.heard.Load())) }

func (m *Mesh) worksLocked(l *link) bool { return l != nil && l.silentFor() < m.timing.Silence() }

// Accept takes an incoming connection. It returns once the other end has
// become a link or a relay's customer, or has been turned away.
func (m *Mesh) Accept(socket *netio.Socket) {
	release := m.track(socket)
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	g, err := greet(tls.Server(socket, m.tls), socket, &hello{Identity: m.identity()})
	if err == nil && g.peer.relayTo != 0 {
		err = m.relay(g, release)
	} else if err == nil {
		slices.Reverse(g.peer.route)
		err = m.establish(g, g.peer.route, release)
	}
	if err != nil {
		release()
		m.logRefusal(socket.RemoteAddr().String(), err)
	}
}

// logRefusal keeps what an operator should fix apart from everyday noise.
func (m *Mesh) logRefusal(addr string, err error) {
	event := m.log.Debug
	for _, mistake := range []error{ErrWrongKey, ErrVersion, ErrOtherCluster, ErrClone} {
		if errors.Is(err, mistake) {
			event = m.mistakes.Warn
		}
	}
	event().Str("address", addr).Err(err).Msg("no link made")
}

// establish agrees with the other end on whether g becomes their link.
func (m *Mesh) establish(g *greeted, route []membership.ID, release func()) error {
	l := &link{greeted: g, route: route, done: make(chan struct{})}
	decides := m.identity().ID < g.peer.ID
	if !decides {
		m.mu.Lock()
		refusal := m.cloneLocked(l)
		m.mu.Unlock()
		if err := cmp.Or(refusal, frame.Write(g, verdictOf(refusal))); err != nil {
			return err
		}
	}
	var err error
	l.generation, err = g.readVerdict()
	if err == ErrClone {
		m.noteClone()
	}
	if err != nil {
		return err
	}
	if err = m.adopt(l, decides, release); err != nil && decides {
		_ = frame.Write(g, verdictOf(err))
	}
	return err
}

// cloneLocked refuses a second process under the id of one that is still talking.
func (m *Mesh) cloneLocked(l *link) error {
	if p := m.peers[l.peer.ID]; p != nil && m.worksLocked(p.link) && p.link.peer.Process != l.peer.Process {
		return ErrClone
	}
	return nil
}

// noteClone tells a clone from a restarted host, whose old link soon goes silent.
func (m *Mesh) noteClone() {
	m.mu.Lock()
	now, patience := boottime.Now(), max(3*m.timing.Silence(), 3*slowDial)
	if now.Sub(m.clonedLast) > patience {
		m.clonedSince = now
	}
	m.clonedLast = now
	certain := now.Sub(m.clonedSince) > patience
	m.mu.Unlock()
	if certain {
		m.handler.Cloned()
	}
}

func (m *Mesh) adopt(l *link, decides bool, release func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := cmp.Or(m.self.admits(&l.peer.Identity), m.ctx.Err()); err != nil {
		return err
	}
	p := m.peerLocked(l.peer.ID)
	if decides {
		if err := m.cloneLocked(l); err != nil {
			return err
		}
		if m.worksLocked(p.link) && len(p.link.route) <= len(l.route) {
			return errRedundant
		}
		m.generation++
		l.generation = m.generation
	} else if p.last != nil && p.last.peer.Process == l.peer.Process && p.last.generation > l.generation {
		return errRedundant
	}

	_ = l.socket.SetDeadline(time.Time{})
	l.heard.Store(int64(boottime.Now()))
	l.out = netio.NewOutbox(l.Conn, l.socket, maxBacklog)
	if decides {
		l.out.QueueAhead(&verdict{generation: l.generation})
		l.out.Post()
	}
	previous := p.last
	p.link, p.last, p.newerAddr, p.outSince = l, l, l.peer.Addr, 0
	m.goLocked(func() {
		defer close(l.done)
		defer release()
		if previous != nil {
			previous.socket.Close()
			<-previous.done // its frames come first
		}
		m.serve(p, l)
	})
	return nil
}

// readBatch waits for a frame, and appends it with those that are at hand too.
func (l *link) readBatch(batch []Frame) (_ []Frame, err error) {
	const most = 256 // so that no peer keeps a handler for long
	for more := true; more; more = err == nil && len(batch) < most && l.frames.More() {
		batch = append(batch, Frame{})
		err = l.frames.Read(&batch[len(batch)-1])
	}
	return batch, err
}

// serve reads a link until it ends.
func (m *Mesh) serve(p *peer, l *link) {
	identity := &l.peer.Identity
	m.handler.Connected(identity)
	batch, err := l.readBatch(nil)
	for ; err == nil; batch, err = l.readBatch(batch[:0]) {
		l.heard.Store(int64(boottime.Now()))
		m.handler.Receive(identity, batch)
		clear(batch)
	}
	l.socket.Close()
	<-l.out.Close()

	m.mu.Lock()
	current := p.link == l
	if current {
		p.link = nil
		m.wake()
	}
	m.mu.Unlock()
	if current {
		m.handler.Disconnected(identity, cmp.Or(l.out.Err(), err))
	}
}
