package ledger

import (
	"cmp"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// candidate is an active node, as its Hello shows it.
type candidate struct {
	peer  lock.Peer
	stamp Stamp
	time  Time
}

// beats prefers the later time, or a node that keeps restarting could hold back every expiry.
func (c candidate) beats(o candidate) bool {
	return cmp.Or(c.stamp.compare(o.stamp), cmp.Compare(c.time, o.time), cmp.Compare(o.peer, c.peer)) > 0
}

func (m *Machine) onHello(from lock.Peer, msg *Message, now clock.Time) {
	if m.heard.Has(from) {
		return
	}
	if c := (candidate{from, msg.Stamp, msg.Time}); m.heard.Empty() || c.beats(m.best) {
		m.best = c
	}
	m.heard.Add(from)
	if m.heard == m.active && !m.AwaitsSurvivors() {
		m.elect(now)
	}
}

// AwaitsSurvivors reports whether there is no keeper until every member is active. The
// survivors of a recovery are no majority of those that stored the last batch, so any
// one of them may be alone in having it.
func (m *Machine) AwaitsSurvivors() bool {
	return !m.active.Empty() && m.heard == m.active && m.best.stamp.Era < m.view.Era && m.active.Len() < len(m.view.Members)
}

func (m *Machine) elect(now clock.Time) {
	m.elected = true
	m.inStep = m.hello.Stamp == m.best.stamp
	switch {
	case m.best.peer == m.self:
		m.becomeKeeper()
	case !m.inStep:
		m.fetching = &fetching{applied: m.head.Applied}
		m.fetch()
	}
	held := m.held
	m.held = nil
	for i := range held {
		m.receive(held[i].Peer, &held[i].Message, now)
	}
}

func (m *Machine) fromKeeper(msg *Message, now clock.Time) {
	switch {
	case msg.Kind == Tell:
		m.onTell(msg)
	case msg.Kind == Piece:
		m.onPiece(msg, now)
	case !m.inStep: // the last piece will bring the pending batch
	case msg.Kind == Commit:
		m.onCommit(msg.Applied, now)
	case msg.Kind == Propose:
		m.onCommit(msg.Batch.Number-1, now)
		if msg.Batch.Number == m.head.Applied+1 && !m.isProposed() {
			m.takeProposal(msg.Batch)
			m.accept()
		}
	}
}

// isProposed reports whether there is a pending batch, and this view's keeper has proposed it.
func (m *Machine) isProposed() bool { return m.head.Pending != nil && m.head.Proposed == m.view.Epoch }

func (m *Machine) takeProposal(b *Batch) {
	m.head.Era = m.view.Era
	m.setPending(b, m.view.Epoch)
	m.saveNow()
}

// accept tells the keeper how far this node has got with its proposal.
func (m *Machine) accept() {
	if !m.elected || !m.isProposed() {
		return
	}
	stamp := m.head.Stamp()
	m.sendToKeeper(Message{Kind: Accept, Stamp: stamp, Stored: m.disk.stored == stamp})
}

func (m *Machine) sendToKeeper(msg Message) {
	if m.keeper != nil {
		m.fromFollower(m.self, &msg)
	} else {
		m.send(m.best.peer, msg)
	}
}

func (m *Machine) onCommit(number uint64, now clock.Time) {
	if m.isProposed() && m.head.Pending.Number == number {
		m.apply(m.head.Pending, now)
	}
}

// apply takes the next batch, which is committed, in place of whatever was pending.
func (m *Machine) apply(b *Batch, now clock.Time) {
	m.setPending(nil, 0)
	for _, c := range b.Changes {
		m.table.apply(c)
	}
	m.head.Applied, m.head.Epoch, m.head.Time = b.Number, b.Epoch, b.Time
	// A keeper that went back to each of its own batches would lose the time that they take.
	if m.keeper == nil || b.Epoch != m.view.Epoch {
		m.setTime(b.Time, now)
	}
	m.recent.add(b)
	m.saveSoon(b, now)
}
