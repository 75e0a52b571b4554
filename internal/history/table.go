package history

import (
	"iter"
	"slices"
	"sort"
)

// Bounds on a table.
const (
	RunsPerName = 20
	MaxNames    = 10_000
	MaxBytes    = 64 << 20

	entryBytes = 240 // what a line takes in memory, besides its text
)

// Table holds the last [RunsPerName] runs of each name, and its last success.
// The zero Table is empty. The lines that it returns never change.
type Table struct {
	names map[string][]*entry // each newest first
	lines int
	bytes int

	// journal has the entries in the order that they were made. It lets peers and
	// the disk ask for what they have not had.
	journal []*entry
	last    Cursor
}

// Cursor is a place in a table's journal. Zero is its start.
type Cursor uint64

type entry struct {
	Line
	place   Cursor
	dropped bool
}

func (e *entry) size() int {
	return entryBytes + len(e.Name) + len(e.Also) + len(e.Command) + len(e.Label) + len(e.Host) + len(e.User)
}

// Len returns the number of lines.
func (t *Table) Len() int { return t.lines }

// End returns the place of the latest change.
func (t *Table) End() Cursor { return t.last }

// Add merges a line into the table.
func (t *Table) Add(line Line) {
	runs := t.names[line.Name]
	if i := slices.IndexFunc(runs, func(e *entry) bool { return e.ID == line.ID }); i >= 0 {
		line = merge(runs[i].Line, line)
		if line == runs[i].Line {
			return
		}
		t.drop(runs[i])
		runs = slices.Delete(runs, i, i+1)
	}
	t.last++
	added := &entry{Line: line, place: t.last}
	t.journal = append(t.journal, added)
	t.lines++
	t.bytes += added.size()

	i := sort.Search(len(runs), func(i int) bool { return NewestFirst(&runs[i].Line, &line) > 0 })
	if t.names == nil {
		t.names = map[string][]*entry{}
	}
	t.names[line.Name] = t.dropOld(slices.Insert(runs, i, added))
	if len(t.names) > MaxNames+spareNames || t.bytes > MaxBytes {
		t.evict()
	}
	if len(t.journal) > t.lines+t.lines/8+RunsPerName {
		t.journal = slices.DeleteFunc(t.journal, func(e *entry) bool { return e.dropped })
	}
}

// dropOld returns those of one name's runs that stay.
func (t *Table) dropOld(runs []*entry) []*entry {
	if len(runs) <= RunsPerName {
		return runs
	}
	success := lastSuccess(runs)
	for _, e := range runs[RunsPerName:] {
		if e != success {
			t.drop(e)
		}
	}
	return slices.DeleteFunc(runs, func(e *entry) bool { return e.dropped })
}

func (t *Table) drop(e *entry) {
	e.dropped = true
	t.lines--
	t.bytes -= e.size()
}

func lastSuccess(runs []*entry) *entry {
	for _, e := range runs {
		if e.Outcome == Done {
			return e
		}
	}
	return nil
}

// LastSuccess returns a name's newest run that succeeded, or nil.
func (t *Table) LastSuccess(name string) *Line {
	if e := lastSuccess(t.names[name]); e != nil {
		return &e.Line
	}
	return nil
}

// Since yields the lines that have changed after a place, each with its own.
func (t *Table) Since(after Cursor) iter.Seq2[Cursor, *Line] {
	return func(yield func(Cursor, *Line) bool) {
		first := sort.Search(len(t.journal), func(i int) bool { return t.journal[i].place > after })
		for _, e := range t.journal[first:] {
			if !e.dropped && !yield(e.place, &e.Line) {
				return
			}
		}
	}
}

// Find returns the runs that have a wanted name, in no order.
func (t *Table) Find(wanted func(name string) bool) (found []*Line) {
	for _, line := range t.Since(0) {
		if line.Outcome != Unused && line.HasName(wanted) {
			found = append(found, line)
		}
	}
	return found
}
