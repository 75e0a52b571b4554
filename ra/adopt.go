package ra

import (
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// A copy of a lock that another node granted is a holder that never asked. So any peer
// may have this node's permission still, and each must give that up.

// adoption is a copy, and the peers that have not done so.
type adoption struct {
	holder  *lock.Waiter
	unaware lock.Set
}

func (m *machine) Adopt(w *lock.Waiter) {
	w.Held, w.Unconfirmed = true, true
	e := m.names.use(w.Name)
	e.queue.Add(w)
	m.denyTries(e, w.Mode)
	m.announce(w)
	m.settle(e)
}

func (m *machine) announce(w *lock.Waiter) {
	if m.others.Empty() {
		m.out.Adopted = append(m.out.Adopted, w)
		return
	}
	if m.copies == nil {
		m.copies = map[uint32]*adoption{}
	}
	m.copies[w.Tag] = &adoption{w, m.others}
	for p := range m.others.All() {
		m.sendHolding(p, w)
	}
}

func (m *machine) announceAgain(p lock.Peer) {
	for _, tag := range slices.Sorted(maps.Keys(m.copies)) {
		if a := m.copies[tag]; a.unaware.Has(p) {
			m.sendHolding(p, a.holder)
		}
	}
}

func (m *machine) sendHolding(to lock.Peer, w *lock.Waiter) {
	m.out.Send(to, lock.Message{Kind: lock.Holding, Name: w.Name, Mode: w.Mode, Tag: w.Tag, Held: true})
}

func (m *machine) onHolding(from lock.Peer, msg *lock.Message) {
	m.out.Send(from, lock.Message{Kind: lock.Noted, Name: msg.Name, Mode: msg.Mode, Tag: msg.Tag})
	if e := m.names.find(msg.Name); e != nil {
		e.forget(from)
		m.settle(e)
	}
}

func (m *machine) onNoted(from lock.Peer, msg *lock.Message) {
	a := m.copies[msg.Tag]
	if a == nil { // the peer may have just noted a use that is over
		m.out.Unused = append(m.out.Unused, msg.Name)
		return
	}
	a.unaware.Remove(from)
	if a.unaware.Empty() {
		delete(m.copies, msg.Tag)
		m.out.Adopted = append(m.out.Adopted, a.holder)
	}
}
