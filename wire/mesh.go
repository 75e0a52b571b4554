package wire

import (
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
)

// Handler is told what happens on the links. Calls for one peer come one at a
// time and in order, across reconnections too.
type Handler interface {
	// Connected says that there is a new link. Frames sent before may be lost.
	Connected(peer *Identity)
	// Receive gets frames that arrived together, and must not keep the slice. It
	// may block, which slows only that peer.
	Receive(peer *Identity, frames []Frame)
	// Disconnected says that a link ended and none has taken its place.
	Disconnected(peer *Identity, cause error)
	// Cloned says that peers keep refusing this agent for another with its id.
	Cloned()
}

// DialHandler is a [Handler] that also wants to know how dials end.
type DialHandler interface {
	// Refused says that there is no link to a member, and that its host has begun
	// to refuse connections. A link that closes is redialed at once, so this soon
	// follows the end of an agent. A firewall can cause it too: it proves nothing.
	Refused(peer membership.ID)
	// Dialed says that this node has just got through to some agent, if only to a relay.
	Dialed()
}

// Mesh keeps a link to each member of the view, and to whoever else calls.
type Mesh struct {
	tls      *tls.Config
	handler  Handler
	log      zerolog.Logger
	mistakes zerolog.Logger // for what a misconfigured peer repeats several times a second
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	nudge    chan struct{}
	// hasCluster is closed with the first view.
	hasCluster chan struct{}

	// Each direction has its own pacer, so that strangers cannot hold up dials.
	incoming, outgoing pacer

	mu         sync.Mutex
	self       Identity
	timing     membership.Timing
	peers      map[membership.ID]*peer
	generation uint64
	localZone  string
	quorate    bool // it has links to a majority
	searches   int  // for relays, under way
	// The first and latest of a series of refusals as a clone.
	clonedSince, clonedLast clock.Time
}

// peer is a node that the mesh has a link to, or wants one to.
type peer struct {
	id   membership.ID
	link *link
	last *link         // the latest, live or not
	told chan struct{} // closed once the handler has been told all so far; nil at first

	member, active bool
	founder        bool // it has yet to be active
	viewAddr       string
	newerAddr      string // from gossip or its hello
	redial         redial
	relayTurn      uint
	failure        error // of the last direct dial
}

// NewMesh returns a mesh with no links.
func NewMesh(self Identity, keys Keyring, handler Handler, log zerolog.Logger) (*Mesh, error) {
	config, err := keys.tlsConfig()
	if err != nil {
		return nil, err
	}
	m := &Mesh{
		tls: config, handler: handler, log: log, self: self, nudge: make(chan struct{}, 1),
		hasCluster: make(chan struct{}), incoming: newPacer(), outgoing: newPacer(),
		mistakes: log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second}),
		timing:   membership.Timing{Lease: membership.MaxLease}, peers: map[membership.ID]*peer{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.tasks.Go(m.maintain)
	return m, nil
}

// Queue adds a frame to a peer's outbox, and returns that for the caller to post
// or flush. Without a link the frame is dropped, and the outbox is nil.
func (m *Mesh) Queue(to membership.ID, f *Frame) *netio.Outbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[to]
	switch {
	case p == nil || p.link == nil:
		return nil
	case f.Class == MemberFrame: // a lease must not wait behind a burst of locks
		p.link.out.QueueAhead(f)
	default:
		p.link.out.Queue(f)
	}
	return p.link.out
}

// Send queues a frame and posts it.
func (m *Mesh) Send(to membership.ID, f *Frame) {
	if out := m.Queue(to, f); out != nil {
		out.Post()
	}
}

// Follow makes the mesh keep links to the members of v.
func (m *Mesh) Follow(v *membership.View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.self.Cluster == 0 && v.Cluster != 0 {
		close(m.hasCluster)
	}
	m.self.Cluster, m.timing = v.Cluster, v.Timing()
	for _, p := range m.peers {
		p.member = false
		if p.link != nil && m.self.admits(&p.link.peer.Identity) != nil {
			p.link.socket.Close()
		}
	}
	for _, member := range v.Members {
		if member.ID == m.self.ID {
			continue
		}
		p := m.peerLocked(member.ID)
		active := member.State == membership.Active
		if active && !p.active || member.Addr != p.viewAddr {
			p.redial.hurry()
		}
		p.member, p.active, p.viewAddr = true, active, member.Addr
		p.founder = member.Incarnation == membership.Incarnation{}
	}
	m.wake()
}

// Learn notes where a node is now, as gossip has it.
func (m *Mesh) Learn(id membership.ID, addr string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[id]; p != nil {
		p.newerAddr = addr
		p.redial.hurry()
		m.wake()
	}
}

// LinkState describes a working link.
type LinkState struct {
	Addr    string
	Relayed bool
}

// Links returns the links that work.
func (m *Mesh) Links() map[membership.ID]LinkState {
	m.mu.Lock()
	defer m.mu.Unlock()
	links := map[membership.ID]LinkState{}
	for id, p := range m.peers {
		if m.worksLocked(p.link) {
			links[id] = LinkState{p.link.peer.Addr, len(p.link.route) > 0}
		}
	}
	return links
}

// Close gives queued frames a moment to leave, then ends every link and waits
// for the mesh's goroutines.
func (m *Mesh) Close() {
	flush, cancel := context.WithTimeout(m.ctx, 100*time.Millisecond)
	defer cancel()
	var written []<-chan struct{}
	m.mu.Lock()
	for _, p := range m.peers {
		if p.link != nil {
			written = append(written, p.link.out.Close())
		}
	}
	m.mu.Unlock()
	for _, done := range written {
		select {
		case <-done:
		case <-flush.Done():
		}
	}
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	m.tasks.Wait()
}

// track ties a socket to the mesh's life. Call the result when done with it.
func (m *Mesh) track(socket net.Conn) (release func()) {
	stop := context.AfterFunc(m.ctx, func() { socket.Close() })
	return func() {
		stop()
		socket.Close()
	}
}

// goLocked starts a goroutine for Close to wait for, unless the mesh is closed.
func (m *Mesh) goLocked(task func()) {
	if m.ctx.Err() == nil {
		m.tasks.Go(task)
	}
}

// tellLocked runs calls to the handler about p, after all earlier ones.
func (m *Mesh) tellLocked(p *peer, tell func()) {
	earlier, told := p.told, make(chan struct{})
	m.goLocked(func() {
		defer close(told)
		if earlier != nil {
			<-earlier
		}
		tell()
	})
	p.told = told
}

func (m *Mesh) peerLocked(id membership.ID) *peer {
	if m.peers[id] == nil {
		m.peers[id] = &peer{id: id, relayTurn: rand.Uint()}
	}
	return m.peers[id]
}

func (m *Mesh) identity() Identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.self
}
