package ledger

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
)

// Copy is what a disk holds. The zero Copy is that of a new member.
type Copy struct {
	Head
	// Records are in the order of their names and owners, which is also the quickest to load.
	Records []*Record
}

// Delta brings a disk up to date. It must be stored whole or not at all.
type Delta struct {
	Head Head
	// Whole says that Changes start from an empty table.
	Whole bool
	// Changes apply in order. They may be read at any time, on any goroutine.
	Changes iter.Seq[Change]
}

// Apply does in memory what a store does on disk.
func (c *Copy) Apply(d Delta) {
	if d.Whole {
		c.Records = nil
	}
	c.Head = d.Head
	for change := range d.Changes {
		at, found := slices.BinarySearchFunc(c.Records, change.Key, func(r *Record, key Key) int {
			return cmp.Or(cmp.Compare(r.Names[0], key.Name), cmp.Compare(r.Owner, key.Owner))
		})
		if found {
			c.Records = slices.Delete(c.Records, at, at+1)
		}
		if change.Record != nil {
			c.Records = slices.Insert(c.Records, at, change.Record)
		}
	}
}

const (
	// saveDelay is how long an applied batch may wait to be stored. Nothing depends
	// on that write, and the next proposal would have to queue behind it.
	saveDelay = 100 * time.Millisecond
	// minBacklog is the size of unsaved changes that is kept however small the table.
	minBacklog = 4 << 20
)

// disk is how the disk differs from memory.
type disk struct {
	stored Stamp
	// The copy's states are numbered, and wanted is the last that something waits for.
	state, wanted, saved uint64
	lazyAt               clock.Time

	// The disk lacks the changes, or the whole table.
	whole   bool
	changes []Change
	size    int

	saving saving
}

// saving is what the last Unsaved returned.
type saving struct {
	state         uint64
	stamp         Stamp
	changes, size int
	outdated      bool // the whole table is needed after it
}

func (d *disk) startOver() {
	d.whole, d.changes, d.size, d.saving.outdated = true, nil, 0, true
}

func (m *Machine) saveNow() {
	m.disk.state++
	m.disk.wanted, m.disk.lazyAt = m.disk.state, clock.Never
}

func (m *Machine) saveSoon(applied *Batch, now clock.Time) {
	d := &m.disk
	d.state++
	d.lazyAt = min(d.lazyAt, now.Add(saveDelay))
	d.changes = append(d.changes, applied.Changes...)
	d.size += applied.size()
	if d.size > max(minBacklog, m.table.bytes) { // so a full disk costs bounded memory
		d.startOver()
	}
}

// Dirty reports whether it is time to store Unsaved.
func (m *Machine) Dirty() bool { return m.disk.wanted > m.disk.saved }

// SaveWhole says that the disk needs the whole copy again.
func (m *Machine) SaveWhole() {
	m.disk.startOver()
	m.saveNow()
}

// Unsaved returns what the disk lacks, if anything, in constant time. The caller
// stores it, one at a time, and then calls Saved; after a failure it asks again.
// Meanwhile the node carries on, but does not count towards a majority.
func (m *Machine) Unsaved() (Delta, bool) {
	d := &m.disk
	if d.saved == d.state {
		return Delta{}, false
	}
	d.saving = saving{state: d.state, stamp: m.head.Stamp(), changes: len(d.changes), size: d.size}
	if !d.whole {
		return Delta{Head: m.head, Changes: slices.Values(d.changes)}, true
	}
	records := recordsAfter(m.table.byKey.Clone(), Key{})
	return Delta{Head: m.head, Whole: true, Changes: func(yield func(Change) bool) {
		records(func(r *Record) bool { return yield(Change{r.Key(), r}) })
	}}, true
}

// Saved says that the delta from the last Unsaved is on disk.
func (m *Machine) Saved(now clock.Time) {
	d := &m.disk
	d.saved, d.stored = d.saving.state, d.saving.stamp
	if !d.saving.outdated {
		d.whole, d.changes, d.size = false, slices.Clone(d.changes[d.saving.changes:]), d.size-d.saving.size
	}
	if d.stored == m.head.Stamp() {
		m.accept()
	}
	m.advance(now)
}
