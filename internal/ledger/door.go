package ledger

import (
	"iter"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// Obstacle is what stands between a claim and a lock that the algorithm has granted it.
type Obstacle uint8

const (
	// Clear lets the claim enter.
	Clear Obstacle = iota
	// Unsure keeps it out, but may soon turn either way: a record is tentative or
	// touched by the pending batch, or the node is not in step.
	Unsure
	// Held keeps it out by a firm record.
	Held
)

// tally counts the records in the table and those that the pending batch sets.
type tally struct {
	all  int
	firm int // those that are firm, and that the pending batch leaves alone
}

func (t tally) plus(o tally) tally { return tally{t.all + o.all, t.firm + o.firm} }

// use is how the records hold one name.
type use struct {
	modes [lock.Shared + 1]tally
	slots map[int]tally
}

func (t *table) countUse(r *Record, change tally) {
	for _, name := range r.Names {
		u := t.uses[name]
		if u == nil {
			u = &use{}
			t.uses[name] = u
		}
		u.modes[r.Mode] = u.modes[r.Mode].plus(change)
		if r.Limit > 0 {
			u.countSlot(r.Slot, change)
		}
		if u.modes[lock.Exclusive].all+u.modes[lock.Shared].all == 0 {
			delete(t.uses, name)
		}
	}
}

func (u *use) countSlot(slot int, change tally) {
	if u.slots == nil {
		u.slots = map[int]tally{}
	}
	u.slots[slot] = u.slots[slot].plus(change)
	if u.slots[slot].all == 0 {
		delete(u.slots, slot)
	}
}

// Door returns what keeps a claim out of a name, apart from the records of the owner
// ignore, which may be empty. A semaphore's record holds its name in shared mode.
func (m *Machine) Door(name string, mode lock.Mode, ignore string) Obstacle {
	if !m.inStep {
		return Unsure
	}
	u := m.table.uses[name]
	if u == nil {
		return Clear
	}
	count := u.modes[lock.Exclusive]
	if mode == lock.Exclusive {
		count = count.plus(u.modes[lock.Shared])
	}
	return m.obstacle(count, Key{name, ignore}, func(r *Record) bool { return r.Mode.Conflicts(mode) })
}

// SlotDoor is Door for one slot of a semaphore.
func (m *Machine) SlotDoor(name string, slot int, ignore string) Obstacle {
	if !m.inStep {
		return Unsure
	}
	u := m.table.uses[name]
	if u == nil {
		return Clear
	}
	return m.obstacle(u.slots[slot], Key{name, ignore}, func(r *Record) bool { return r.Limit > 0 && r.Slot == slot })
}

// Slots returns the slots of a name that have a record, firm or not, in ascending order.
func (m *Machine) Slots(name string) []int {
	u := m.table.uses[name]
	if u == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(u.slots))
}

// obstacle judges a count, less those records of a key that were counted in it.
func (m *Machine) obstacle(count tally, ignore Key, counted func(*Record) bool) Obstacle {
	if ignore.Owner != "" {
		next, touched := m.touched[ignore]
		if next != nil && counted(next) {
			count.all--
		}
		if r := m.table.find(ignore); r != nil && counted(r) {
			count.all--
			if r.Firm && !touched {
				count.firm--
			}
		}
	}
	switch {
	case count.firm > 0:
		return Held
	case count.all > 0:
		return Unsure
	}
	return Clear
}

// setPending replaces the pending batch, and its share in the door's counts.
func (m *Machine) setPending(b *Batch, proposed uint64) {
	m.countPending(-1)
	clear(m.touched)
	m.head.Pending, m.head.Proposed = b, proposed
	m.countPending(1)
}

func (m *Machine) countPending(sign int) {
	if m.head.Pending == nil {
		return
	}
	for _, c := range m.head.Pending.Changes {
		if c.Key.isMark() {
			continue
		}
		old := m.table.find(c.Key)
		if old != nil && old.Firm {
			m.table.countUse(old, tally{firm: -sign})
		}
		if c.Record != nil {
			m.table.countUse(c.Record, tally{all: sign})
		}
		for _, name := range namesOf(old, c.Record) {
			m.touched[Key{name, c.Key.Owner}] = c.Record
			m.Changed = append(m.Changed, name)
		}
	}
}

// namesOf returns the names that a change affects. No change alters a record's names.
func namesOf(old, next *Record) []string {
	switch {
	case next != nil:
		return next.Names
	case old != nil:
		return old.Names
	}
	return nil
}

// Find returns the record that an owner has of a name, or else the one that the
// pending batch sets, or nil. The obstacle is Held if the record is firm and the
// pending batch leaves it alone. Only a request's answer is sure to be up to date.
func (m *Machine) Find(name, owner string) (*Record, Obstacle) {
	if m.table.uses[name] == nil {
		return nil, Clear
	}
	key := Key{name, owner}
	next, touched := m.touched[key]
	switch r := m.table.find(key); {
	case r != nil && r.Firm && !touched:
		return r, Held
	case r != nil:
		return r, Unsure
	case next != nil:
		return next, Unsure
	}
	return nil, Clear
}

// Mark returns the mark of a period as last committed, or nil.
func (m *Machine) Mark(p Period) *Record { return m.table.find(p.key()) }

// Holds yields what Find would, for each name and owner from a key on, in their
// order. A set appears under each of its names. The loop must not change the machine.
func (m *Machine) Holds(from Key) iter.Seq2[Key, *Record] {
	return func(yield func(Key, *Record) bool) {
		coming := m.coming(from)
		more := true
		m.table.byKey.AscendGreaterOrEqual(entry{Key: from}, func(e entry) bool {
			for more && len(coming) > 0 && coming[0].compare(e.Key) < 0 {
				more, coming = yield(coming[0], m.touched[coming[0]]), coming[1:]
			}
			if !more || e.isMark() {
				return false
			}
			more = yield(e.Key, e.record)
			return more
		})
		for more && len(coming) > 0 {
			more, coming = yield(coming[0], m.touched[coming[0]]), coming[1:]
		}
	}
}

// coming returns the keys, from one on and in order, that only the pending batch has.
func (m *Machine) coming(from Key) (keys []Key) {
	for key, next := range m.touched {
		if next != nil && !next.Firm && key.compare(from) >= 0 && m.table.find(key) == nil {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, Key.compare)
	return keys
}
