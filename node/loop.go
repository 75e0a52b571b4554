package node

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// inboxSize bounds the requester's queue. A reader that finds it full waits,
// which slows its own connection and no other for long.
const inboxSize = 256

// command is a socket client's frame, or the end of its connection.
type command struct {
	ipc.Command
	from  *session
	ended error
}

func now() core.Now {
	return core.Now{Lease: boottime.Now(), Micros: uint64(max(0, time.Now().UnixMicro()))}
}

// step runs an event under the mutex, and passes on what comes of it. Once the
// mutex is free it writes its own frames, unless more are sure to come and are
// worth gathering.
func (n *Node) step(event func(core.Now)) {
	n.mu.Lock()
	if n.ctx.Err() != nil {
		n.mu.Unlock()
		return
	}
	t := now()
	event(t)
	n.flushLocked(t.Lease)
	due := append(make([]*netio.Outbox, 0, 8), n.due...)
	_, waiters := n.site.Counts()
	gather := n.tightLoop || waiters > 1
	n.due, n.tightLoop = emptied(n.due), false
	n.mu.Unlock()

	for _, out := range due {
		if gather {
			out.Post()
		} else {
			out.Flush()
		}
	}
}

// update is a step that changes the membership machine.
func (n *Node) update(change func(*membership.Machine, clock.Time)) {
	n.step(func(now core.Now) { n.site.Update(now, change) })
}

// requester asks for locks and releases them on behalf of socket clients, and
// lets time pass.
func (n *Node) requester() {
	for {
		select {
		case first := <-n.commands:
			n.serve(&first)
			for range len(n.commands) { // cheaper than a select for each
				next := <-n.commands
				n.serve(&next)
			}
		case <-n.timer.C:
			n.step(func(now core.Now) {
				n.timerAt = clock.Never
				n.site.Tick(now)
				n.logHealthLocked(now.Lease)
			})
		case <-n.ctx.Done():
			return
		}
	}
}

// post queues a command for the requester, and reports false if the node has stopped.
func (n *Node) post(c command) bool {
	select {
	case n.commands <- c: // much cheaper than the select below
		return true
	default:
	}
	select {
	case n.commands <- c:
		return true
	case <-n.ctx.Done():
		return false
	}
}

// serve gives each command a step of its own, since a lease must count from a
// clock reading that follows the client's question.
func (n *Node) serve(c *command) {
	n.step(func(now core.Now) {
		if c.ended != nil {
			n.endSessionLocked(c.from, c.ended, now)
		} else {
			n.commandLocked(c.from, &c.Command, now)
		}
	})
}

// flushLocked hands the state machine's output to the queues at the edges.
func (n *Node) flushLocked(now clock.Time) {
	site, members := n.site, n.site.Members
	if err := members.Err(); err != nil {
		n.failLocked(err)
		return
	}
	if n.view != members.View() || n.run != members.Incarnation() {
		n.followLocked()
	}
	for i := range members.Sends {
		e := &members.Sends[i]
		if e.Kind == membership.Heartbeat || e.Kind == membership.Ack {
			n.heartbeats++
		}
		n.outgoing = wire.Frame{Class: wire.MemberFrame, Member: &e.Message}
		n.queueLocked(e.To)
	}
	for i := range site.Sends {
		m := &site.Sends[i]
		n.sent[m.Kind]++
		n.outgoing = wire.Frame{Class: wire.LockFrame, Epoch: m.Epoch, Lock: m.Message}
		n.queueLocked(m.Peer)
	}
	for i := range site.Events {
		n.tellLocked(&site.Events[i], now)
	}
	members.Sends, site.Sends, site.Events = emptied(members.Sends), emptied(site.Sends), emptied(site.Events)

	if members.Dirty() {
		select {
		case n.saves <- struct{}{}:
		default:
		}
	}
	if wake := site.Wake(); wake < n.timerAt {
		n.timerAt = wake
		n.timer.Reset(wake.Sub(now))
	}
}

func (n *Node) queueLocked(to membership.ID) {
	if out := n.mesh.Queue(to, &n.outgoing); out != nil && !slices.Contains(n.due, out) {
		n.due = append(n.due, out)
	}
}

// emptied returns s for reuse, unless a burst has made it large.
func emptied[T any](s []T) []T {
	if cap(s) > 4*inboxSize {
		return nil
	}
	clear(s)
	return s[:0]
}
