package wire

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
)

// The versions of the peer protocol that this build speaks.
const (
	minVersion = uint32(membership.MinVersion)
	maxVersion = uint32(membership.MaxVersion)
)

const (
	handshakeTimeout = 3 * time.Second
	maxRelays        = 8
)

// Reasons that two agents do not link.
var (
	ErrVersion      = errors.New("the protocol versions differ")
	ErrOtherCluster = errors.New("it belongs to another cluster")
	ErrNoCluster    = errors.New("it has not joined a cluster either")
	ErrSelf         = errors.New("it is this node")
	ErrClone        = errors.New("another running agent has the same identity")

	errRedundant = errors.New("there is a link already")
	errNoRoute   = errors.New("the relay has no link to it")
)

// versions is the first frame each way, and will always start with these fields.
type versions struct{ min, max uint32 }

func (v *versions) Fields(c *frame.Codec) {
	frame.Uint(c, &v.min)
	frame.Uint(c, &v.max)
	c.IgnoreRest()
}

// Identity says which agent is at one end of a link.
type Identity struct {
	Cluster membership.ID // 0 until it has joined one
	ID      membership.ID
	Process membership.Incarnation
	Addr    string
}

// hello is the second frame each way.
type hello struct {
	Identity
	relayTo membership.ID   // if not 0, the dialer asks to be spliced to that node
	route   []membership.ID // the relays that the dialer came through
	// wantsReport asks for the report of package founding, in place of a link.
	wantsReport bool
}

func (h *hello) Fields(c *frame.Codec) {
	frame.Uint(c, &h.Cluster)
	frame.Uint(c, &h.ID)
	frame.Record(c, &h.Process, incarnationFields)
	c.String(&h.Addr, membership.MaxText)
	frame.Uint(c, &h.relayTo)
	frame.Slice(c, &h.route, maxRelays, frame.Uint[membership.ID])
	c.Bool(&h.wantsReport)
	c.IgnoreRest()
}

// verdict accepts or refuses a connection. Both ends may dial at once, so the
// one with the lower id has the last word, and numbers the links that it takes.
type verdict struct {
	refusal    uint8 // an index in refusals
	generation uint64
}

var refusals = [...]error{nil, ErrClone, errRedundant, errNoRoute}

func (v *verdict) Fields(c *frame.Codec) {
	frame.Uint(c, &v.refusal)
	frame.Uint(c, &v.generation)
	c.IgnoreRest()
}

func verdictOf(err error) *verdict {
	for i, refusal := range refusals {
		if err == refusal {
			return &verdict{refusal: uint8(i)}
		}
	}
	return verdictOf(errNoRoute)
}

// greeted is a connection whose ends have exchanged hellos.
type greeted struct {
	net.Conn
	socket *netio.Socket // under all layers of TLS; closing it never blocks
	frames *frame.Reader
	peer   hello
}

// greet returns the connection once it has the hello, even with an error from admits.
func greet(conn net.Conn, socket *netio.Socket, mine *hello) (*greeted, error) {
	g := &greeted{Conn: conn, socket: socket, frames: frame.NewReader(conn)}
	_, err := conn.Write(append(frame.Marshal(&versions{minVersion, maxVersion}), frame.Marshal(mine)...))
	var theirs versions
	if err == nil {
		err = g.frames.Read(&theirs)
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "tls: bad certificate"): // the other end's refusal has no type
		return nil, ErrWrongKey
	case err != nil:
		return nil, err
	case theirs.min > maxVersion || theirs.max < minVersion:
		return nil, fmt.Errorf("%w: it speaks %d to %d and this agent %d to %d; upgrade the older one",
			ErrVersion, theirs.min, theirs.max, minVersion, maxVersion)
	}
	if err := g.frames.Read(&g.peer); err != nil {
		return nil, err
	}
	return g, mine.admits(&g.peer.Identity)
}

func (me *Identity) admits(peer *Identity) error {
	switch {
	case peer.ID == me.ID && peer.Process == me.Process:
		return ErrSelf
	case peer.ID == me.ID:
		return ErrClone
	case peer.Cluster == 0 && me.Cluster == 0:
		return ErrNoCluster
	case peer.Cluster != 0 && me.Cluster != 0 && peer.Cluster != me.Cluster:
		return ErrOtherCluster
	}
	return nil
}

func (g *greeted) readVerdict() (generation uint64, err error) {
	var v verdict
	if err := g.frames.Read(&v); err != nil {
		return 0, err
	}
	if int(v.refusal) >= len(refusals) {
		return 0, fmt.Errorf("it refuses the link, for a reason (%d) that only a newer agent knows", v.refusal)
	}
	return v.generation, refusals[v.refusal]
}
