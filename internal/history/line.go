// Package history is the table of recent runs that every member keeps. It is pure.
//
// Members pass lines to each other in any order, and any number of times. Two
// reports of one run merge to the same line whichever comes first, so tables that
// have heard the same agree. Nothing here bears on who holds a lock.
package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ralock/ralock/membership"
)

// Outcome is how a run stands.
type Outcome string

const (
	Running Outcome = "running"
	Done    Outcome = "done"
	Failed  Outcome = "failed"
	Lost    Outcome = "lost"
	Unused  Outcome = "unused" // the lock was given back before the work began; never listed
)

// Line is what is known of one run. Times are microseconds since the Unix epoch.
type Line struct {
	ID      uint64 `json:"id"` // the same at every member that the run holds its lock through
	Name    string `json:"name"`
	Also    string `json:"also,omitempty"` // from [JoinNames]
	Command string `json:"command,omitempty"`
	Label   string `json:"label,omitempty"`
	Start   `json:"start"`
	Report  `json:"report"`
}

// Start is where and when a run began.
type Start struct {
	Order   int64  `json:"order"` // from a [Clock]
	Started int64  `json:"at"`    // by its member's wall clock
	Host    string `json:"host"`
	User    string `json:"user"`
	Resumed bool   `json:"resumed,omitempty"` // this is only when it resumed
}

// Report is the last word of one member on a run.
type Report struct {
	Lessee     membership.Lessee `json:"by"`
	Epoch      uint64            `json:"epoch"`             // in which it granted the lock
	Attempt    uint64            `json:"attempt,omitempty"` // rises each time that the client connects
	Token      uint64            `json:"token,omitempty"`
	Outcome    Outcome           `json:"outcome"`
	Ended      int64             `json:"at,omitempty"`
	ExitStatus int               `json:"status"` // or [NoStatus]
}

// NoStatus stands for an exit status that is not known.
const NoStatus = -1

// maxAlso bounds the further names that a line keeps, in bytes.
const maxAlso = 2048

// JoinNames returns as many of a run's further names as a line has room for.
func JoinNames(names []string) string {
	size := 0
	for i, name := range names {
		size += len(name) + 1
		if size > maxAlso {
			return strings.Join(names[:i], "\n")
		}
	}
	return strings.Join(names, "\n")
}

// AlsoNames returns the run's further names.
func (l *Line) AlsoNames() []string {
	return strings.FieldsFunc(l.Also, func(r rune) bool { return r == '\n' })
}

// HasName reports whether any of the run's names is wanted.
func (l *Line) HasName(wanted func(string) bool) bool {
	return wanted(l.Name) || l.Also != "" && slices.ContainsFunc(l.AlsoNames(), wanted)
}

// OutcomeIn returns the run's outcome as of a view. A member that dies reports
// nothing, so its runs count as lost once its lease is over.
func (l *Line) OutcomeIn(view *membership.View) Outcome {
	if l.Outcome != Running || view == nil || view.Epoch < l.Epoch {
		return l.Outcome
	}
	if _, leased := view.FindLessee(l.Lessee); !leased {
		return Lost
	}
	return Running
}

// merge returns what two lines of one run say together.
func merge(a, b Line) Line {
	if b.Start.beats(&a.Start) {
		a.Start = b.Start
	}
	if b.Report.beats(&a.Report) {
		a.Report = b.Report
	}
	return a
}

// beats prefers a true start, and of two the later, since the client cannot have
// heard of the earlier grant. Failing that, it prefers the first resumption.
func (s *Start) beats(other *Start) bool {
	switch {
	case s.Resumed != other.Resumed:
		return other.Resumed
	case s.Resumed:
		return s.Order < other.Order
	}
	return s.Order > other.Order
}

// beats prefers the client's own word, and otherwise the member that it was with last.
func (r *Report) beats(other *Report) bool {
	return cmp.Or(
		compareBools(r.isVerdict(), other.isVerdict()),
		cmp.Compare(r.Attempt, other.Attempt),
		compareBools(r.Outcome != Running, other.Outcome != Running),
		cmp.Compare(r.Ended, other.Ended),
	) > 0
}

func (r *Report) isVerdict() bool { return r.Outcome == Done || r.Outcome == Failed }

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// NewestFirst orders lines for a listing.
func NewestFirst(a, b *Line) int {
	return cmp.Or(cmp.Compare(b.Order, a.Order), cmp.Compare(b.ID, a.ID))
}
