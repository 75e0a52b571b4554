// Package gossip runs memberlist. It is not a stable API.
package gossip

import (
	"encoding/binary"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// Gossip is the node's memberlist. It spreads arrivals, addresses, departures
// and failures. Each is one node's opinion, and both sides of a partition think
// that the other has died, so none of it changes a view by itself.
type Gossip struct {
	list *memberlist.Memberlist
	id   membership.ID
	// Changed has a value whenever News has something to return.
	Changed chan struct{}

	// memberlist calls back with its own lock held, so events are only queued.
	mu    sync.Mutex
	alive map[membership.ID]int    // processes of each node; a restart overlaps the old one's death
	news  map[membership.ID]string // only the latest of each node, which bounds it
}

// Start runs memberlist on a port. The first key encrypts.
func Start(port *wire.Port, id membership.ID, process membership.Incarnation, keys [][]byte) (*Gossip, error) {
	keyring, err := memberlist.NewKeyring(keys, keys[0])
	if err != nil {
		return nil, err
	}
	g := &Gossip{id: id, Changed: make(chan struct{}, 1), alive: map[membership.ID]int{}, news: map[membership.ID]string{}}
	config := memberlist.DefaultLANConfig()
	// A name for each process avoids memberlist's conflicts over restarts and new addresses.
	config.Name = fmt.Sprintf("%v-%d-%x", id, process.Start, process.Nonce)
	config.Transport = port
	config.Keyring, config.Label = keyring, "ralock"
	config.TCPTimeout = 2 * time.Second
	config.EnableCompression = false
	config.Delegate, config.Events = delegate{g}, delegate{g}
	config.Logger = log.New(debugWriter{port.Log}, "", 0)
	g.list, err = memberlist.Create(config)
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Join merges this node's gossip with that of a node that it has not heard of
// or thinks dead. memberlist does not do so by itself when a partition heals.
func (g *Gossip) Join(id membership.ID, addr string) {
	g.mu.Lock()
	known := g.alive[id] > 0
	g.mu.Unlock()
	if !known {
		_, _ = g.list.Join([]string{addr}) // the caller comes back
	}
}

// News returns the nodes that have appeared since the last call, with their
// addresses, and those that have gone, with "".
func (g *Gossip) News() map[membership.ID]string {
	g.mu.Lock()
	defer g.mu.Unlock()
	news := g.news
	g.news = map[membership.ID]string{}
	return news
}

// Close says goodbye and frees the port.
func (g *Gossip) Close() {
	_ = g.list.Leave(250 * time.Millisecond) // if nobody hears, they see a failure instead
	_ = g.list.Shutdown()
}

func (g *Gossip) note(n *memberlist.Node, change int) {
	if len(n.Meta) != 8 {
		return
	}
	id := membership.ID(binary.BigEndian.Uint64(n.Meta))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.alive[id] += change
	switch {
	case change > 0:
		g.news[id] = n.Address()
	case g.alive[id] == 0:
		delete(g.alive, id)
		g.news[id] = ""
	}
	select {
	case g.Changed <- struct{}{}:
	default:
	}
}

// debugWriter files all that memberlist says under debug. Its errors are about
// stray packets and single probes; the node logs what an operator can act on.
type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Str("text", strings.TrimSpace(string(line))).Msg("gossip")
	return len(line), nil
}

type delegate struct{ g *Gossip }

func (d delegate) NodeMeta(int) []byte             { return binary.BigEndian.AppendUint64(nil, uint64(d.g.id)) }
func (d delegate) NotifyJoin(n *memberlist.Node)   { d.g.note(n, 1) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.g.note(n, -1) }
func (delegate) NotifyUpdate(*memberlist.Node)     {}
func (delegate) NotifyMsg([]byte)                  {}
func (delegate) GetBroadcasts(_, _ int) [][]byte   { return nil }
func (delegate) LocalState(bool) []byte            { return nil }
func (delegate) MergeRemoteState(_ []byte, _ bool) {}
