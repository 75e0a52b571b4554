package ledger

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// checkpointEvery is the most ledger time that a restart of every member loses.
const checkpointEvery = time.Minute

// keeper is the state of the node that makes the batches.
type keeper struct {
	queue  list.List[asked] // in order of arrival
	queued map[caller]*asked

	// The pending batch: who has it in memory, who on disk, and whom it answers.
	accepted, stored lock.Set
	decided          []*asked

	// leftovers is the records that the change of view has left to be dealt with.
	leftovers []Key
	surveyed  bool

	wake clock.Time
}

type caller struct {
	peer lock.Peer
	call uint64
}

// asked is a request at the keeper.
type asked struct {
	caller
	sending uint64
	request *Request
	answer  Answer
	link    list.Link[asked]
}

func (m *Machine) becomeKeeper() {
	m.keeper = &keeper{queued: map[caller]*asked{}, wake: clock.Never}
	if m.head.Era != m.view.Era {
		m.head.Era = m.view.Era
		m.saveNow()
	}
	if m.head.Pending != nil { // an earlier keeper may have committed it
		m.propose(m.head.Pending)
	}
}

func (m *Machine) fromFollower(from lock.Peer, msg *Message) {
	k := m.keeper
	switch {
	case msg.Kind == Fetch:
		m.onFetch(from, msg)
	case msg.Kind == Ask:
		k.enqueue(caller{from, msg.Call}, msg)
	case msg.Kind == Accept && msg.Stamp == m.head.Stamp():
		k.accepted.Add(from)
		if msg.Stored {
			k.stored.Add(from)
		}
	}
}

// enqueue lets a repeat take the place of its original, if that is still waiting.
func (k *keeper) enqueue(c caller, msg *Message) {
	a := k.queued[c]
	if a == nil {
		a = &asked{caller: c, request: msg.Request}
		a.link.Value = a
		k.queued[c] = a
		k.queue.Push(&a.link)
	}
	a.sending = msg.Number
}

// keep commits the pending batch if it can, and proposes the next if there is call for one.
func (m *Machine) keep(now clock.Time) {
	k := m.keeper
	committed := m.head.Pending != nil
	if committed && (k.accepted != m.active || k.stored.Len() < m.view.Majority()) {
		return
	}
	decided := k.decided
	k.decided = nil
	if committed {
		m.apply(m.head.Pending, now)
	}
	for _, a := range decided {
		if a.peer == m.self {
			m.onTell(a.tell())
		}
	}
	m.sendCalls()

	if m.needsBatch(now) {
		m.propose(m.draftBatch(now))
	} else if committed {
		m.sendToOthers(m.progress())
	}
	// These follow the commit, so that a node's own copy shows what it is told.
	for _, a := range decided {
		if a.peer != m.self {
			m.send(a.peer, *a.tell())
		}
	}
}

func (a *asked) tell() *Message {
	return &Message{Kind: Tell, Call: a.call, Number: a.sending, Answer: a.answer}
}

// needsBatch also sets the time to look again.
func (m *Machine) needsBatch(now clock.Time) bool {
	k := m.keeper
	if !k.surveyed {
		m.survey()
	}
	k.wake = clock.Never
	if m.table.timed > 0 {
		due := m.head.Time.Add(checkpointEvery)
		if first, ok := m.table.byEnd.Min(); ok {
			due = min(due, first.end)
		}
		k.wake = now.Add(due.Sub(m.Time(now)))
	}
	return k.queue.Front() != nil || len(k.leftovers) > 0 || k.wake <= now || !m.Settled()
}

// survey finds the leftovers, once the inherited batch is applied.
func (m *Machine) survey() {
	k := m.keeper
	k.surveyed = true
	m.table.bound.Ascend(func(r *Record) bool {
		if m.isLeftover(r) {
			k.leftovers = append(k.leftovers, r.Key())
		}
		return true
	})
}

// isLeftover reports whether a record is the half of an earlier view's write, or
// has a grace that should begin since its lessee is gone.
func (m *Machine) isLeftover(r *Record) bool {
	if !r.Firm {
		return r.Revision.Epoch != m.view.Epoch
	}
	_, lives := m.view.FindLessee(r.Lessee)
	return r.isServed() && !lives
}

func (m *Machine) propose(b *Batch) {
	k := m.keeper
	k.accepted, k.stored, k.wake = lock.Set{}, lock.Set{}, clock.Never
	m.takeProposal(b)
	m.sendToOthers(m.progress())
	m.accept()
}

// progress returns the message that tells a node in step all that the keeper has done.
func (m *Machine) progress() Message {
	if m.head.Pending != nil {
		return Message{Kind: Propose, Batch: m.head.Pending}
	}
	return Message{Kind: Commit, Applied: m.head.Applied}
}
