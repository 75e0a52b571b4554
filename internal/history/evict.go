package history

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// A full table must tell a nightly job from passing names, such as those of builds,
// which are all newer than it. Passing names come in crowds that differ only in
// their numbers, so the largest crowd gives way first. A name that has come back
// after an hour is likely to come again, and gives way last.
const (
	// Eviction sorts every name, so it waits until it can free this much at once.
	spareNames = MaxNames / 20
	spareBytes = MaxBytes / 20

	recursAfter = time.Hour
	// recurringCredit is how many recurring names of one pattern go after all others.
	recurringCredit = MaxNames / 10
	// staleAfter is above the gap between the runs of a monthly job.
	staleAfter = 40 * 24 * time.Hour
)

// candidate is a name that may be evicted.
type candidate struct {
	name      string
	latest    int64
	recurring bool // or running
	crowd     int  // the names of its pattern that are more worth keeping, less its credit
}

// evict drops whole names until the table is well within its bounds.
func (t *Table) evict() {
	for _, c := range t.leastValuableFirst() {
		if len(t.names) <= MaxNames && t.bytes <= MaxBytes-spareBytes {
			return
		}
		for _, e := range t.names[c.name] {
			t.drop(e)
		}
		delete(t.names, c.name)
	}
}

func (t *Table) leastValuableFirst() []candidate {
	all := make([]candidate, 0, len(t.names))
	var now int64
	for name, runs := range t.names {
		newest, oldest := runs[0], runs[len(runs)-1]
		recurring := newest.Order-oldest.Order >= recursAfter.Microseconds() || newest.Outcome == Running
		all = append(all, candidate{name: name, latest: newest.Order, recurring: recurring})
		now = max(now, newest.Order)
	}
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(compareBools(b.recurring, a.recurring), cmp.Compare(b.latest, a.latest), strings.Compare(b.name, a.name))
	})
	crowds := map[string]int{}
	for i := range all {
		c, pattern := &all[i], patternOf(all[i].name)
		c.crowd = crowds[pattern]
		crowds[pattern]++
		switch {
		case now-c.latest > staleAfter.Microseconds():
			c.crowd += recurringCredit
		case c.recurring:
			c.crowd -= recurringCredit
		}
	}
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.crowd, a.crowd), cmp.Compare(a.latest, b.latest), strings.Compare(a.name, b.name))
	})
	return all
}

// patternOf returns a name's words that have no digit: "ci build" for "ci/build-7f3a".
func patternOf(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) })
	return strings.Join(words, " ")
}
