package core

import (
	"slices"
	"strconv"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// A semaphore is made of plain locks, whose names no user can write. A holder
// has the name itself in shared mode, which excludes a plain lock, and one of
// Limit slots. Two more locks keep the waiters in turn:
//
//   - the gate, so that one waiter at a time looks for a slot;
//   - the latch, which that waiter takes if it finds none. A try skips the gate,
//     where it would fail because of someone who is only passing through, but it
//     must pass the latch. So no try takes the slot that a waiter is waiting for.
//
// Asking for the slots one by one would cost messages in proportion to Limit. So
// a claim tries one, and then asks every node which slots it has. The answers
// only guide the search: the slots' own locks keep holders apart.

func gateName(name string) string           { return name + "\x00gate" }
func latchName(name string) string          { return name + "\x00latch" }
func slotName(name string, slot int) string { return name + "\x00" + strconv.Itoa(slot) }

func semaphoreSteps(r *ipc.Request) []step {
	if r.Try {
		return []step{
			newStep(pass, latchName(r.Name), lock.Shared, true),
			newStep(keep, r.Name, lock.Shared, true),
			{kind: trySlot},
		}
	}
	return []step{
		newStep(pass, gateName(r.Name), lock.Exclusive, false),
		newStep(keep, r.Name, lock.Shared, false),
		{kind: trySlot},
		newStep(pass, latchName(r.Name), lock.Exclusive, false),
		{kind: awaitSlot},
	}
}

// slotSearch is a claim's search for a free slot.
type slotSearch struct {
	query      uint64   // the number of its latest SlotQuery, or 0
	unanswered lock.Set // the nodes that owe that query an answer
	taken      slotSet  // as they have answered
	freed      bool     // a node has told of a freed slot, and will not tell of another
	denied     slotSet  // those that it has tried in vain
	onlyLine   bool     // a denial was for a waiter, and not for a holder

	link, nameLink list.Link[Claim]
}

func (s *Site) startSlotSearch(c *Claim) {
	c.search = &slotSearch{link: list.Link[Claim]{Value: c}, nameLink: list.Link[Claim]{Value: c}}
	s.slots.searchesOf.add(c.Request.Name, &c.search.nameLink)
	s.slots.searches.Push(&c.search.link)
	if c.steps[c.at].kind == trySlot {
		if guess, ok := s.slots.guess(&c.Request); ok {
			s.askForSlot(c, guess)
			return
		}
	}
	s.querySlots(c)
}

func (s *Site) endSlotSearch(c *Claim) {
	if c.search != nil {
		delete(s.slots.queries, c.search.query)
		s.slots.searches.Remove(&c.search.link)
		s.slots.searchesOf.remove(c.Request.Name, &c.search.nameLink)
		c.search = nil
	}
}

func (s *Site) askForSlot(c *Claim, slot int) {
	delete(s.slots.queries, c.search.query)
	step := &c.steps[c.at]
	c.Slot = slot
	step.Waiter = lock.Waiter{Name: slotName(c.Request.Name, slot), Try: step.kind == trySlot}
	s.ask(c)
}

func (s *Site) onSlotDenied(c *Claim, held bool) {
	c.search.denied.add(c.Slot)
	c.search.onlyLine = c.search.onlyLine || !held
	s.querySlots(c)
}

// querySlots asks every node, this one too, which slots it has.
func (s *Site) querySlots(c *Claim) {
	search := c.search
	delete(s.slots.queries, search.query)
	s.slots.lastQuery++
	search.query, search.unanswered, search.taken = s.slots.lastQuery, s.group.Peers, slotSet{}
	search.freed = false
	s.slots.queries[search.query] = c

	query := lock.Message{
		Kind: lock.SlotQuery, Name: c.Request.Name, Seq: search.query,
		Counter: uint32(c.Request.Limit), Try: c.steps[c.at].kind == trySlot,
	}
	s.send(s.group.Self, query)
	for p := range search.unanswered.All() {
		if s.slots.queries[query.Seq] == c { // or the node's own answer has settled it
			s.send(p, query)
		}
	}
}

// repeatSlotQueries starts the queries again, after their messages may have been lost.
func (s *Site) repeatSlotQueries() {
	for _, c := range slices.Collect(s.slots.searches.All()) {
		s.repeatSlotQuery(c)
	}
}

func (s *Site) repeatSlotQuery(c *Claim) {
	if c.search != nil && !c.steps[c.at].asked {
		s.querySlots(c)
		s.collect()
	}
}

func (s *Site) onSlotNews(from lock.Peer, m *lock.Message) {
	c := s.slots.queries[m.Seq]
	if c == nil {
		return
	}
	if m.Kind == lock.SlotFreed && m.Held { // or it could wait for that slot, while others come free
		s.querySlots(c)
		return
	}
	search := c.search
	if m.Kind == lock.SlotsTaken {
		search.unanswered.Remove(from)
		search.taken.addEncoded(m.Data)
	} else if int(m.Counter) < c.Request.Limit {
		search.taken.remove(int(m.Counter))
		search.freed = true
	}

	// Searches start at different slots, so that few try the same one.
	start := int(search.query%ipc.MaxLimit)*len(s.view.Members) + int(s.group.Self)
	slot, found, bar := s.firstOpenSlot(c, start)
	switch {
	case found && search.unanswered.Empty():
		s.askForSlot(c, slot)
	case search.freed && !found: // that slot is barred
		s.querySlots(c)
	case found || c.steps[c.at].kind == awaitSlot: // more news will come
	case c.Request.Try && bar != nil:
		s.barTry(c, bar)
	case c.Request.Try:
		s.deny(c, !search.onlyLine)
	default:
		s.endSlotSearch(c)
		c.at++
		s.takeStep(c)
	}
}

// firstOpenSlot returns a slot that a search may try. Without one, it returns the bar
// on a slot, if any, that a silent member or an unsettled record may have.
func (s *Site) firstOpenSlot(c *Claim, start int) (slot int, found bool, doubtful *bar) {
	closed := c.search.taken.union(&c.search.denied)
	for {
		slot, found = closed.firstFree(start, c.Request.Limit)
		if !found {
			return 0, false, doubtful
		}
		b := s.barOn(c, c.Request.Name, slot, lock.Exclusive)
		if b == nil {
			return slot, true, nil
		}
		if !s.isHeld(c, b) {
			doubtful = b
		}
		closed.add(slot)
		start = slot
	}
}
