package node

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// outputState is what the node keeps from one event to the next, for its output.
type outputState struct {
	timer   *time.Timer
	timerAt clock.Time

	outgoing  wire.Frame      // so that queueing one allocates nothing
	due       []*netio.Outbox // given frames by this event
	tightLoop bool            // this event ended a brief hold

	sent       [lock.Kinds]uint64
	heartbeats uint64
}

func now() core.Now {
	lease, wall := boottime.NowAndWall()
	return core.Now{Lease: lease, Micros: uint64(max(0, wall.Microseconds()))}
}

// apply runs an event under the mutex, and passes on what comes of it. Once the
// mutex is free it writes its own frames, unless more are sure to come and are
// worth gathering.
func (n *Node) apply(event func(core.Now)) {
	n.mu.Lock()
	if n.ctx.Err() != nil {
		n.mu.Unlock()
		return
	}
	t := now()
	event(t)
	n.outputLocked(t.Lease)
	due := append(make([]*netio.Outbox, 0, 8), n.due...)
	_, waiters := n.site.Counts()
	gather := n.tightLoop || waiters > 1
	clear(n.due)
	n.due, n.tightLoop = n.due[:0], false
	n.mu.Unlock()

	for _, out := range due {
		if gather {
			out.Post()
		} else {
			out.Flush()
		}
	}
}

// update applies a change to the membership machine.
func (n *Node) update(change func(*membership.Machine, clock.Time)) {
	n.apply(func(now core.Now) { n.site.Update(now, change) })
}

// outputLocked hands the state machine's output to the queues at the edges.
func (n *Node) outputLocked(now clock.Time) {
	members := n.site.Members
	if err := members.Err(); err != nil {
		n.failLocked(err)
		return
	}
	if n.view != members.View() || n.incarnation != members.Incarnation() {
		n.followLocked()
	}
	out := n.site.Take()
	for i := range out.MemberMessages {
		m := &out.MemberMessages[i]
		if m.Kind == membership.Heartbeat || m.Kind == membership.Ack {
			n.heartbeats++
		}
		n.outgoing = wire.Frame{Class: wire.MemberFrame, Member: &m.Message}
		n.queueLocked(m.To)
	}
	for i := range out.LockMessages {
		m := &out.LockMessages[i]
		if m.Kind.IsAccount() {
			n.heartbeats++
		} else {
			n.sent[m.Kind]++
		}
		n.outgoing = wire.Frame{Class: wire.LockFrame, Epoch: m.Epoch, Lock: m.Message}
		n.queueLocked(m.Peer)
	}
	for i := range out.LedgerMessages {
		m := &out.LedgerMessages[i]
		n.outgoing = wire.Frame{Class: wire.LedgerFrame, Ledger: &m.Message}
		n.queueLocked(m.Peer)
	}
	if len(n.feeds.byID) > 0 {
		n.feeds.noteRecords(out.Recorded, out.Replaced)
	}
	for i := range out.Events {
		e := &out.Events[i]
		e.Session.Owner.(*session).tell(&e.Event)
	}
	for _, change := range out.Changes {
		n.recordLocked(change, now)
	}
	for _, peer := range out.Reroute {
		n.mesh.Reroute(peer)
	}
	if out.Save {
		select {
		case n.saves <- struct{}{}:
		default:
		}
	}
	if out.SaveLedger {
		select {
		case n.ledgerSaves <- struct{}{}:
		default:
		}
	}
	if out.Wake < n.timerAt {
		n.timerAt = out.Wake
		n.timer.Reset(out.Wake.Sub(now))
	}
}

func (n *Node) queueLocked(to membership.ID) {
	if out := n.mesh.Queue(to, &n.outgoing); out != nil && !slices.Contains(n.due, out) {
		n.due = append(n.due, out)
	}
}
