package node

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// inboxSize bounds each of the three goroutines' queues. A reader that finds
// one full waits, which slows its own connection and no other for long.
const inboxSize = 256

// command is a socket client's frame, or the end of its connection.
type command struct {
	ipc.Command
	from  *session
	ended error
}

// inbound is a peer's message: a lock message, unless member is set.
type inbound struct {
	core.Message
	cluster membership.ID
	member  *membership.Message
}

func now() core.Now {
	return core.Now{Lease: clock.Now(), Micros: uint64(max(0, time.Now().UnixMicro()))}
}

// step runs an event under the mutex, and passes on what comes of it.
func (n *Node) step(event func(core.Now)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		t := now()
		event(t)
		n.flushLocked(t.Lease)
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

// handle is the REQUEST handler or the REPLY handler, according to its inbox.
// It takes all that has gathered in one step.
func (n *Node) handle(inbox chan inbound) {
	batch := make([]inbound, 0, inboxSize+1)
	for {
		select {
		case first := <-inbox:
			batch = append(batch[:0], first)
			for range len(inbox) {
				batch = append(batch, <-inbox)
			}
			n.step(func(now core.Now) {
				for i := range batch {
					n.receiveLocked(&batch[i], now)
				}
			})
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) receiveLocked(in *inbound, now core.Now) {
	view := n.site.Members.View()
	switch {
	case view != nil && in.cluster != 0 && in.cluster != view.Cluster:
		// A joiner was given sponsors from two clusters, and the other answered first.
	case in.member == nil:
		n.site.Receive(&in.Message, now)
	case in.member.View != nil && core.CheckAlgorithm(in.member.View.Algorithm) != nil:
		n.failLocked(fmt.Errorf("the cluster uses the algorithm %q; upgrade this agent", in.member.View.Algorithm))
	default:
		n.site.Update(now, func(m *membership.Machine, t clock.Time) { m.Receive(in.Peer, in.member, t) })
	}
}

// flushLocked hands the state machine's output to the queues at the edges.
func (n *Node) flushLocked(now clock.Time) {
	site, members := n.site, n.site.Members
	if err := members.Err(); err != nil {
		n.failLocked(err)
		return
	}
	if n.view != members.View() || n.run != members.Run() {
		n.followLocked()
	}
	for i := range members.Sends {
		e := &members.Sends[i]
		if e.Kind == membership.Heartbeat || e.Kind == membership.Ack {
			n.heartbeats++
		}
		n.outgoing = wire.Frame{Class: wire.MemberFrame, Member: &e.Message}
		n.mesh.Send(e.To, &n.outgoing)
	}
	for i := range site.Sends {
		m := &site.Sends[i]
		n.sent[m.Kind]++
		n.outgoing = wire.Frame{Class: wire.LockFrame, Epoch: m.Epoch, Lock: m.Message}
		n.mesh.Send(m.Peer, &n.outgoing)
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

// emptied returns s for reuse, unless a burst has made it large.
func emptied[T any](s []T) []T {
	if cap(s) > 4*inboxSize {
		return nil
	}
	clear(s)
	return s[:0]
}

// links is the node as the mesh sees it.
type links struct{ n *Node }

func (l links) Connected(peer *wire.Identity) {
	l.n.log.Debug().Str("address", peer.Addr).Msg("link up")
	l.n.step(func(now core.Now) { l.n.site.Connected(peer.ID, now) })
}

func (l links) Disconnected(peer *wire.Identity, cause error) {
	l.n.log.Debug().Str("address", peer.Addr).Err(cause).Msg("link down")
	l.n.suspect(peer.ID)
}

func (l links) Cloned() {
	l.n.step(func(core.Now) { l.n.failLocked(fmt.Errorf("%w: %v", membership.ErrCopied, wire.ErrClone)) })
}

func (l links) Receive(peer *wire.Identity, f *wire.Frame) {
	n, in := l.n, inbound{Message: core.Message{Peer: peer.ID}, cluster: peer.Cluster}
	inbox := n.requests
	switch f.Class {
	case wire.LockFrame:
		if in.Epoch, in.Message.Message = f.Epoch, f.Lock; f.Lock.Kind.IsAnswer() {
			inbox = n.replies
		}
	case wire.MemberFrame:
		if in.member = f.Member; f.Member.Kind.IsAnswer() {
			inbox = n.replies
		}
	case wire.QueryFrame:
		n.answerSurvey(peer.ID, f.Survey)
		return
	case wire.AnswerFrame:
		n.collectSurvey(peer.ID, f.Survey)
		return
	}
	post(n, inbox, in)
}

// post queues an item for one of the three goroutines, and reports false if
// the node has stopped.
func post[T any](n *Node, inbox chan T, item T) bool {
	select {
	case inbox <- item: // much cheaper than the select below
		return true
	default:
	}
	select {
	case inbox <- item:
		return true
	case <-n.ctx.Done():
		return false
	}
}

func (n *Node) suspect(id membership.ID) {
	n.update(func(m *membership.Machine, now clock.Time) { m.Suspect(id, now) })
}
