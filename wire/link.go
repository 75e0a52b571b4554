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

// maxBacklog holds a request for every claim that a node may have, names and all.
// Past it the link is dropped and remade.
const maxBacklog = 96 << 20

// link is the connection to a peer.
type link struct {
	*greeted
	route      []membership.ID // the relays between here and there
	incoming   bool            // the peer dialed
	generation uint64
	made       clock.Time
	out        *netio.Outbox
	heard      atomic.Int64 // when the last frame came
	doubted    atomic.Bool  // [Mesh.Reroute] was called since
}

func (l *link) silentFor() time.Duration { return boottime.Now().Sub(clock.Time(l.heard.Load())) }

func (m *Mesh) worksLocked(l *link) bool { return l != nil && l.silentFor() < m.timing.Absence() }

// Accept takes an incoming connection. It returns once the connection has become
// a link, is being relayed, or has been turned away.
func (m *Mesh) Accept(socket *netio.Socket) {
	release := m.track(socket)
	if err := m.accept(socket, release); err != nil {
		release()
		m.logFailure(socket.RemoteAddr().String(), err)
	}
}

func (m *Mesh) accept(socket *netio.Socket, release func()) error {
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	paced := &pacedConn{Conn: socket, pacer: m.incoming}
	paced.begin()
	g, err := greet(tls.Server(paced, m.tls), socket, &hello{Identity: m.identity()})
	paced.end()
	if g != nil {
		if served, err := m.answerFounder(g); served {
			release()
			return err
		}
	}
	if err != nil {
		return err
	}
	if g.peer.relayTo != 0 {
		return m.relay(g, release)
	}
	slices.Reverse(g.peer.route)
	return m.establish(&link{greeted: g, route: g.peer.route, incoming: true}, release)
}

// logFailure keeps what an operator should fix apart from everyday noise.
func (m *Mesh) logFailure(addr string, err error) {
	event := m.log.Debug
	for _, mistake := range []error{ErrWrongKey, ErrVersion, ErrOtherCluster, ErrClone} {
		if errors.Is(err, mistake) {
			event = m.mistakes.Warn
		}
	}
	event().Str("address", addr).Err(err).Msg("no link made")
}

// establish agrees with the other end on whether l becomes their link.
func (m *Mesh) establish(l *link, release func()) error {
	decides := m.identity().ID < l.peer.ID
	if !decides {
		m.mu.Lock()
		refusal := m.cloneLocked(l)
		m.mu.Unlock()
		err := frame.Write(l, verdictOf(refusal))
		if refusal != nil || err != nil {
			return cmp.Or(refusal, err)
		}
	}
	generation, err := l.readVerdict()
	if err == ErrClone {
		m.noteClone()
	}
	if err != nil {
		return err
	}
	l.generation = generation
	err = m.adopt(l, decides, release)
	if err != nil && decides {
		_ = frame.Write(l, verdictOf(err))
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
	now, patience := boottime.Now(), max(3*m.timing.Absence(), 3*slowDial)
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

// adopt makes l the link to its peer, unless there is a better one.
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
		if !m.replacesLocked(l, p.link) {
			return errRedundant
		}
		m.generation++
		l.generation = m.generation
	} else if p.last != nil && p.last.peer.Process == l.peer.Process && p.last.generation > l.generation {
		return errRedundant
	}

	_ = l.socket.SetDeadline(time.Time{})
	l.made = boottime.Now()
	l.heard.Store(int64(l.made))
	l.out = netio.NewOutbox(l.Conn, l.socket, maxBacklog)
	if decides {
		l.out.QueueAhead(&verdict{generation: l.generation})
		l.out.Post()
	}
	if p.last != nil {
		p.last.socket.Close()
	}
	p.link, p.last = l, l
	p.newerAddr, p.failure = l.peer.Addr, nil
	p.redial.observe(m.situationLocked(p))
	m.tellLocked(p, func() { // after the frames of the last link
		defer release()
		m.serve(p, l)
	})
	return nil
}

// replacesLocked reports whether l is better than the link that there is.
func (m *Mesh) replacesLocked(l, current *link) bool {
	if m.kindLocked(current) == noLink || len(l.route) < len(current.route) {
		return true
	}
	// A peer that comes through a relay has given up on the link, and may have
	// noticed a cut first. But the link may be newer than its search.
	return l.incoming && len(l.route) > 0 && boottime.Now().Sub(current.made) > m.timing.Silence()
}

// readBatch waits for a frame, and appends it with those that are at hand too.
func (l *link) readBatch(batch []Frame) ([]Frame, error) {
	const most = 256 // so that no peer keeps a handler for long
	for {
		batch = append(batch, Frame{})
		err := l.frames.Read(&batch[len(batch)-1])
		if err != nil || len(batch) == most || !l.frames.More() {
			return batch, err
		}
	}
}

// serve reads a link until it ends.
func (m *Mesh) serve(p *peer, l *link) {
	identity := &l.peer.Identity
	m.handler.Connected(identity)
	batch, err := l.readBatch(nil)
	for err == nil {
		l.heard.Store(int64(boottime.Now()))
		l.doubted.Store(false)
		m.handler.Receive(identity, batch)
		clear(batch)
		batch, err = l.readBatch(batch[:0])
	}
	l.socket.Close()
	<-l.out.Close()

	m.mu.Lock()
	current := p.link == l
	if current {
		p.link = nil
		s := m.situationLocked(p)
		p.redial.closed(s, s.now.Sub(l.made))
		m.wake()
	}
	m.mu.Unlock()
	if current {
		m.handler.Disconnected(identity, cmp.Or(l.out.Err(), err))
	}
}
