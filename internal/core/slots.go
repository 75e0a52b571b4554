package core

import (
	"slices"
	"strings"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// slots is what a node knows of semaphores, for its own searches and its peers'.
type slots struct {
	pools map[string]*pool // by name, while a claim here has a slot

	searches   list.List[Claim]
	searchesOf byName
	queries    map[uint64]*Claim // those that await news
	lastQuery  uint64

	// The last slot taken here, whose permissions may still be at hand.
	lastName string
	lastSlot int
}

// pool is the slots of one semaphore that this node's claims have.
type pool struct {
	taken     slotSet
	copies    []int      // the slots that a further claim has too, once for each
	listeners []listener // at most one for each node, since it holds the gate
}

// listener is a query that waits for a slot below its limit to come free.
type listener struct {
	peer  lock.Peer
	query uint64
	limit int
}

func newSlots() slots {
	return slots{pools: map[string]*pool{}, queries: map[uint64]*Claim{}, searchesOf: byName{}}
}

// guess returns a slot that is worth trying before anyone is asked.
func (t *slots) guess(r *ipc.Request) (slot int, ok bool) {
	if t.lastName == r.Name {
		slot = t.lastSlot
	}
	var taken slotSet
	if p := t.pools[r.Name]; p != nil {
		taken = p.taken
	}
	return taken.firstFree(slot, r.Limit)
}

// forgetListeners is for a new view, in which they ask again.
func (t *slots) forgetListeners() {
	for _, p := range t.pools {
		p.listeners = nil
	}
}

func (s *Site) takeSlot(c *Claim) {
	s.endSlotSearch(c)
	name := c.Request.Name
	if s.slots.pools[name] == nil {
		s.slots.pools[name] = &pool{}
	}
	p := s.slots.pools[name]
	if p.taken.has(c.Slot) {
		p.copies = append(p.copies, c.Slot)
	}
	p.taken.add(c.Slot)
	c.hasSlot = true
	s.slots.lastName, s.slots.lastSlot = name, c.Slot
}

func (s *Site) freeSlot(c *Claim) {
	p := s.slots.pools[c.Request.Name]
	c.hasSlot = false
	if i := slices.Index(p.copies, c.Slot); i >= 0 {
		p.copies = slices.Delete(p.copies, i, i+1)
		return
	}
	p.taken.remove(c.Slot)
	if p.taken == (slotSet{}) {
		delete(s.slots.pools, c.Request.Name)
	}
	listeners := p.listeners
	p.listeners = nil
	for _, l := range listeners {
		if c.Slot < l.limit {
			s.send(l.peer, lock.Message{Kind: lock.SlotFreed, Seq: l.query, Counter: uint32(c.Slot), Held: c.mayHaveMoved || c.Resumed})
		} else {
			p.listeners = append(p.listeners, l)
		}
	}
}

func (s *Site) onSlotQuery(from lock.Peer, m *lock.Message) {
	answer := lock.Message{Kind: lock.SlotsTaken, Seq: m.Seq}
	if p := s.slots.pools[m.Name]; p != nil {
		answer.Data = p.taken.encode()
		if !m.Try {
			p.listeners = slices.DeleteFunc(p.listeners, func(l listener) bool { return l.peer == from })
			p.listeners = append(p.listeners, listener{from, m.Seq, int(m.Counter)})
		}
	}
	s.send(from, answer)
}

// slotSet has a bit for each slot.
type slotSet [ipc.MaxLimit / 8]byte

func (s *slotSet) has(slot int) bool { return s[slot/8]&(1<<(slot%8)) != 0 }
func (s *slotSet) add(slot int)      { s[slot/8] |= 1 << (slot % 8) }
func (s *slotSet) remove(slot int)   { s[slot/8] &^= 1 << (slot % 8) }

func (s *slotSet) encode() string { return strings.TrimRight(string(s[:]), "\x00") }

func (s *slotSet) addEncoded(bits string) {
	for i := range min(len(bits), len(s)) {
		s[i] |= bits[i]
	}
}

func (s slotSet) union(other *slotSet) slotSet {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// firstFree goes round the slots below limit, from start, to one that is not in s.
func (s slotSet) firstFree(start, limit int) (slot int, ok bool) {
	for i := range limit {
		if slot := (start + i) % limit; !s.has(slot) {
			return slot, true
		}
	}
	return 0, false
}
