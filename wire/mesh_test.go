package wire

import (
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
)

// end is a mesh on a port of its own, and its handler.
type end struct {
	*Mesh
	connected chan membership.ID
	refused   chan membership.ID
	epochs    chan uint64
	listener  net.Listener
	accepted  atomic.Int64
}

func (e *end) Connected(peer *Identity) {
	select {
	case e.connected <- peer.ID:
	default:
	}
}
func (e *end) Receive(_ *Identity, frames []Frame) {
	for _, f := range frames {
		e.epochs <- f.Epoch
	}
}
func (e *end) Disconnected(*Identity, error) {}
func (e *end) Dialed()                       {}
func (e *end) Refused(peer membership.ID)    { e.refused <- peer }
func (e *end) Cloned()                       {}

func newEnd(t *testing.T, self Identity, keys string) *end {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ring, keyErr := ParseKeyring(keys)
	if err != nil || keyErr != nil {
		t.Fatal(err, keyErr)
	}
	e := &end{connected: make(chan membership.ID, 100), refused: make(chan membership.ID, 100), epochs: make(chan uint64, 100), listener: listener}
	self.Addr = listener.Addr().String()
	if e.Mesh, err = NewMesh(self, ring, e, zerolog.Nop()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close(); e.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			e.accepted.Add(1)
			go e.Accept(netio.NewSocket(conn))
		}
	}()
	return e
}

// reaches sends frames until one arrives.
func (e *end) reaches(t *testing.T, other *end, epoch uint64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		e.Send(other.identity().ID, &Frame{Epoch: epoch})
		select {
		case got := <-other.epochs:
			if got == epoch {
				return
			}
		case <-time.After(20 * time.Millisecond):
		}
	}
	t.Fatal("no frame arrived")
}

func viewOf(ends ...*end) *membership.View {
	v := &membership.View{Cluster: 1, Lease: 5 * time.Second}
	for _, e := range ends {
		v.Members = append(v.Members, membership.Member{ID: e.identity().ID, Addr: e.identity().Addr, State: membership.Active})
	}
	return v
}

func TestWhoIsTurnedAway(t *testing.T) {
	old, key, other := NewKey(), NewKey(), NewKey()
	server := newEnd(t, Identity{Cluster: 1, ID: 1}, key+"\n"+old)
	for _, test := range []struct {
		self Identity
		keys string
		want error
	}{
		{Identity{ID: 2}, key, nil},
		{Identity{ID: 3}, old + "\n" + key, nil},
		{Identity{ID: 4}, other, ErrWrongKey},
		{Identity{ID: 5}, other + "\n" + key, ErrWrongKey},
		{Identity{ID: 6, Cluster: 2}, key, ErrOtherCluster},
		{Identity{ID: 1}, key, ErrSelf},
		{Identity{ID: 1, Process: membership.Incarnation{Start: 2}}, key, ErrClone},
		{Identity{ID: 2, Process: membership.Incarnation{Start: 2}}, key, ErrClone},
	} {
		if err := newEnd(t, test.self, test.keys).Introduce(server.identity().Addr); !errors.Is(err, test.want) {
			t.Errorf("%+v: got %v, want %v", test.self, err, test.want)
		}
	}
}

func TestAnotherProtocolVersionIsRefusedClearly(t *testing.T) {
	e := newEnd(t, Identity{ID: 1}, NewKey())
	future, err := tls.Listen("tcp", "127.0.0.1:0", e.tls)
	if err != nil {
		t.Fatal(err)
	}
	defer future.Close()
	go func() {
		if conn, err := future.Accept(); err == nil {
			defer conn.Close()
			_ = frame.NewReader(conn).Read(&versions{})
			_ = frame.Write(conn, &versions{maxVersion + 1, maxVersion + 2})
		}
	}()
	if err := e.Introduce(future.Addr().String()); !errors.Is(err, ErrVersion) {
		t.Errorf("got %v", err)
	}
}

func TestADroppedLinkIsRemadeAndBothEndsAreTold(t *testing.T) {
	key := NewKey()
	a, b := newEnd(t, Identity{Cluster: 1, ID: 1}, key), newEnd(t, Identity{Cluster: 1, ID: 2}, key)
	a.Follow(viewOf(a, b))
	b.Follow(viewOf(a, b))
	for round := range uint64(4) {
		<-a.connected
		<-b.connected
		a.reaches(t, b, round)
		b.reaches(t, a, round)
		a.mu.Lock()
		a.peers[2].last.socket.Close()
		a.mu.Unlock()
	}
}

func TestALinkGoesRoundThroughNeighbours(t *testing.T) {
	key := NewKey()
	var chain []*end
	for id := range membership.ID(4) {
		chain = append(chain, newEnd(t, Identity{Cluster: 1, ID: id + 1}, key))
	}
	// Each knows the addresses of its neighbours only.
	for i, e := range chain {
		view := viewOf(chain...)
		for j := range view.Members {
			if j < i-1 || j > i+1 {
				view.Members[j].Addr = ""
			}
		}
		e.Follow(view)
	}
	chain[0].reaches(t, chain[3], 1)
	chain[3].reaches(t, chain[0], 2)
}
