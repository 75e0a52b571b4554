package sim

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/membership"
)

// network gives lock messages what a link does: they are lost only with their
// connection, and keep their order. Membership messages get
// less than that: each may be lost, repeated or overtaken.
type network struct {
	latency      time.Duration
	spikes       time.Duration // one message in ten is delayed by up to this
	loss         int           // percent of membership messages
	lockMessages int           // sent so far, without accounts
	relays       bool          // whether links go round a cut

	cut   [maxHosts][maxHosts]bool // from, to
	lag   [maxHosts][maxHosts]time.Duration
	pipes [maxHosts][maxHosts]pipe
	// route says that the two can connect, directly or through others.
	route [maxHosts][maxHosts]bool
	// spared hosts suffer no loss or delay among themselves.
	spared [maxHosts]bool
}

// pipe is one direction of a connection.
type pipe struct {
	connection int  // the latest between the two hosts
	adopted    int  // the one that the sender writes to
	told       int  // the one that the sender has repeated its requests on
	flowing    bool // once a byte is lost, so is all after it
	dialing    bool
	last       time.Duration // arrival of the latest lock message
	lastLedger time.Duration // and of the latest ledger message, which keep an order of their own
}

func (w *World) delay(from, to *host) time.Duration {
	n := &w.net
	d := n.latency/10 + w.upTo(n.latency) + n.lag[from.index][to.index]
	if n.spikes > 0 && !(n.spared[from.index] && n.spared[to.index]) && w.oneIn(10) {
		d += w.upTo(n.spikes)
	}
	return d
}

// localDelay is between an agent and its clients.
func (w *World) localDelay() time.Duration { return w.upTo(200 * time.Microsecond) }

// open returns the pipe from a host to a member, if a message could go down it.
func (w *World) open(from *host, id membership.ID) (*host, *pipe) {
	to := w.byID(id)
	if to == nil {
		return nil, nil
	}
	p := &w.net.pipes[from.index][to.index]
	if !p.flowing || p.adopted != p.connection {
		return nil, nil
	}
	return to, p
}

func (w *World) sendLock(from *host, m *core.Message) {
	if !m.Kind.IsAccount() {
		w.net.lockMessages++
	}
	to, p := w.open(from, m.Peer)
	if p == nil {
		return
	}
	p.last = max(p.last, w.now+w.delay(from, to))
	e := to.at(p.last)
	e.from, e.connection, e.isLock, e.lock = from, p.connection, true, *m
	e.repeated = p.told != p.connection
	e.lock.Peer = from.disk.ID
}

func (w *World) sendLedger(from *host, m ledger.Envelope) {
	to, p := w.open(from, m.Peer)
	if p == nil {
		return
	}
	p.lastLedger = max(p.lastLedger, w.now+w.delay(from, to))
	e := to.at(p.lastLedger)
	e.from, e.connection, e.ledger = from, p.connection, &m.Message
	e.lock.Peer = from.disk.ID
}

func (w *World) sendMember(from *host, m *membership.Envelope) {
	to, p := w.open(from, m.To)
	if p == nil {
		return
	}
	copies := 1
	if n := &w.net; n.loss > 0 && !(n.spared[from.index] && n.spared[to.index]) && w.rand.IntN(100) < n.loss {
		copies = pick(w, 0, 0, 0, 2)
	}
	for range copies {
		e := to.at(w.now + w.delay(from, to))
		e.from, e.connection, e.isLock, e.member = from, p.connection, false, m.Message
		e.lock.Peer = from.disk.ID
	}
}

// arrives reports whether a message has outlived its connection.
func (w *World) arrives(e *event) bool {
	p := &w.net.pipes[e.from.index][e.host.index]
	return p.flowing && p.connection == e.connection
}

// disconnect breaks a connection. The ends may or may not be told.
func (w *World) disconnect(a, b *host) {
	for _, ends := range [][2]*host{{a, b}, {b, a}} {
		from, id := ends[0], ends[1].disk.ID
		p := &w.net.pipes[from.index][ends[1].index]
		if p.flowing && w.oneIn(2) {
			from.update(func(m *membership.Machine, t clock.Time) { m.Suspect(id, t) })
			if ends[1].site == nil && w.oneIn(2) { // and the next dial is refused
				from.update(func(m *membership.Machine, t clock.Time) { m.Accuse(id, t) })
			}
		}
		p.flowing = false
	}
}

func (w *World) setCut(from, to *host, cut bool) {
	if from != to {
		w.net.cut[from.index][to.index] = cut
	}
}

// topologyChanged stops the pipes that have lost their way, and redials where there is one.
func (w *World) topologyChanged() {
	n := &w.net
	awake := func(h *host) bool { return h.site != nil && !h.paused }
	was := n.route
	for i, a := range w.hosts {
		for j, b := range w.hosts {
			n.route[i][j] = i != j && awake(a) && awake(b) && !n.cut[i][j] && !n.cut[j][i]
		}
	}
	for k := 0; n.relays && k < len(w.hosts); k++ {
		for i := range w.hosts {
			for j := range w.hosts {
				n.route[i][j] = n.route[i][j] || i != j && n.route[i][k] && n.route[k][j]
			}
		}
	}
	for i, a := range w.hosts {
		for j, b := range w.hosts {
			// A relayed link may have gone through whatever just changed.
			if n.cut[i][j] && (!n.route[i][j] || was != n.route || w.oneIn(2)) {
				n.pipes[i][j].flowing = false
			}
			if i > j {
				w.redial(a, b)
			}
		}
	}
}

func (w *World) redial(a, b *host) {
	n := &w.net
	there, back := &n.pipes[a.index][b.index], &n.pipes[b.index][a.index]
	if there.dialing || there.flowing && back.flowing || !n.route[a.index][b.index] {
		return
	}
	there.dialing = true
	w.after(w.upTo(w.config.Lease/20), func() {
		there.dialing = false
		if !n.route[a.index][b.index] {
			return
		}
		// Each end takes up the connection in its own time, before it reads from it.
		for _, ends := range [][2]*host{{a, b}, {b, a}} {
			me, id := ends[0], ends[1].disk.ID
			out, in := &n.pipes[me.index][ends[1].index], &n.pipes[ends[1].index][me.index]
			out.connection++
			out.flowing = true
			connection, adoptAt := out.connection, w.now+w.upTo(n.latency)
			tellAt := adoptAt + w.localDelay()
			in.last, in.lastLedger = tellAt, tellAt
			me.at(adoptAt).do = func() { out.adopted = max(out.adopted, connection) }
			me.at(tellAt).do = func() {
				out.told = connection
				me.site.Connected(id, me.now())
			}
		}
	})
}
