package ledger

import (
	"iter"

	"github.com/google/btree"
)

// table is the records, with their indexes. They are trees so that every walk
// has one order, and so that a snapshot costs nothing.
type table struct {
	byKey *btree.BTreeG[entry]  // a record is there under each of its names
	byEnd *btree.BTreeG[ending] // those whose end is known
	// bound is those that a change of view can affect: the tentative and the served.
	bound *btree.BTreeG[*Record]
	uses  map[string]*use // for the door

	held, marks int // names, and marks
	bytes       int
	timed       int // the records that have an expiry
}

type entry struct {
	Key
	record *Record
}

// ending spares most comparisons a look at the record.
type ending struct {
	end    Time
	record *Record
}

func newTable() *table {
	const degree = 16
	return &table{
		byKey: btree.NewG(degree, func(a, b entry) bool { return a.compare(b.Key) < 0 }),
		byEnd: btree.NewG(degree, endsBefore),
		bound: btree.NewG(degree, func(a, b *Record) bool { return a.Key().compare(b.Key()) < 0 }),
		uses:  map[string]*use{},
	}
}

func endsBefore(a, b ending) bool {
	return a.end < b.end || a.end == b.end && a.record.Key().compare(b.record.Key()) < 0
}

// find returns the record that has a name and an owner, or nil.
func (t *table) find(key Key) *Record {
	e, _ := t.byKey.Get(entry{Key: key})
	return e.record
}

func (t *table) apply(c Change) {
	if old := t.find(c.Key); old != nil {
		t.remove(old)
	}
	if c.Record != nil {
		t.add(c.Record)
	}
}

func (t *table) add(r *Record) {
	for _, name := range r.Names {
		t.byKey.ReplaceOrInsert(entry{Key{name, r.Owner}, r})
	}
	if end, known := r.End(); known {
		t.byEnd.ReplaceOrInsert(ending{end, r})
	} else if !r.Firm || r.isServed() {
		t.bound.ReplaceOrInsert(r)
	}
	t.count(r, 1)
}

func (t *table) remove(r *Record) {
	for _, name := range r.Names {
		t.byKey.Delete(entry{Key: Key{name, r.Owner}})
	}
	if end, known := r.End(); known {
		t.byEnd.Delete(ending{end, r})
	} else if !r.Firm || r.isServed() {
		t.bound.Delete(r)
	}
	t.count(r, -1)
}

func (t *table) count(r *Record, sign int) {
	t.bytes += sign * r.size()
	if r.Expiry != 0 || r.GraceExpiry != 0 {
		t.timed += sign
	}
	if r.IsMark() {
		t.marks += sign
		return
	}
	t.held += sign * len(r.Names)
	change := tally{all: sign}
	if r.Firm {
		change.firm = sign
	}
	t.countUse(r, change)
}

// recordsAfter yields each record of a tree once, in the order of their keys.
func recordsAfter(tree *btree.BTreeG[entry], after Key) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		tree.AscendGreaterOrEqual(entry{Key: after}, func(e entry) bool {
			return e.Key == after || e.Name != e.record.Names[0] || yield(e.record)
		})
	}
}
