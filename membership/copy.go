package membership

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ralock/ralock/internal/clock"
)

// A data directory holds a vote, so a copy of it could vote twice. A process is
// therefore made active only after it has recorded itself in its directory. A
// view that shows a process which the directory has no record of proves that
// another directory has the same id, however often either has been started.

// ErrCopied stops a node for good: its directory must be wiped.
var ErrCopied = errors.New("the data directory is an old copy or a clone")

// Lineage is a directory's record of the processes that were started from it.
type Lineage struct {
	// Confirmed is the latest of its starts that a view has shown.
	Confirmed uint32 `json:"confirmed"`
	// Candidates are the later processes that a view may yet show.
	Candidates []Incarnation `json:"candidates,omitempty"`
	// Copied says that the directory has been refused.
	Copied bool `json:"copied,omitempty"`
}

// Check returns ErrCopied for a directory that has been refused before.
func (l *Lineage) Check() error {
	if l.Copied {
		return fmt.Errorf("%w, as an earlier start found", ErrCopied)
	}
	return nil
}

func (l *Lineage) includes(process Incarnation) bool {
	return process.Start <= l.Confirmed || slices.ContainsFunc(l.Candidates, process.SameProcess)
}

func (l *Lineage) confirm(start uint32) {
	l.Confirmed = max(l.Confirmed, start)
	var later []Incarnation // a new slice, since the caller may be storing the old one
	for _, c := range l.Candidates {
		if c.Start > l.Confirmed {
			later = append(later, c)
		}
	}
	l.Candidates = later
}

// recordProcess makes this process a candidate. That waits for a majority, so
// that the record does not grow while a node restarts out of touch.
func (m *Machine) recordProcess() {
	if m.recordedBy == 0 && m.quorate {
		m.state.Lineage.Candidates = append(slices.Clip(m.state.Lineage.Candidates), m.incarnation)
		m.changes++
		m.recordedBy = m.changes
	}
}

func (m *Machine) isRecorded() bool { return m.recordedBy != 0 && m.saved >= m.recordedBy }

// checkLineage compares the directory with what the view remembers of its member.
func (m *Machine) checkLineage() {
	seen := m.state.View.lastIncarnation(m.state.ID)
	earlier := seen.Start < m.incarnation.Start && m.state.Lineage.includes(seen)
	if earlier || seen.SameProcess(m.incarnation) {
		m.state.Lineage.confirm(seen.Start)
		return
	}
	m.refuse(fmt.Errorf("%w: the cluster has seen member %q start from another", ErrCopied, m.state.Name))
}

// Cloned says that some peers turn this node away for another process with its
// id. The node gives way, unless the cluster has taken it for the member.
func (m *Machine) Cloned(now clock.Time) {
	accepted := m.state.Lineage.Confirmed == m.incarnation.Start
	if !accepted && !m.Quorate(now) {
		m.refuse(fmt.Errorf("%w: another agent is running as member %q", ErrCopied, m.state.Name))
	}
}

func (m *Machine) refuse(err error) {
	m.err = err
	m.state.Lineage.Copied = true
	m.changes++
}
