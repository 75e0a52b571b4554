// Package study compares runs: the cost of each algorithm, and the experiments
// that show why agents pass over three well-known variations.
package study

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/classic"
	"github.com/ralock/ralock/internal/classic/workload"
	"github.com/ralock/ralock/internal/lock"
)

// Table is a study's findings. The first row is the heading.
type Table [][]string

func (t *Table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = fmt.Sprint(cell)
	}
	*t = append(*t, row)
}

// Study varies the algorithm and the load of a base Config, and keeps the rest.
type Study func(base workload.Config) (Table, error)

// Costs counts each algorithm's messages an entry under each load.
func Costs(c workload.Config) (Table, error) {
	t := Table{{"ALGORITHM", "FORMULA", "LONE", "LOW", "FULL", "HANDOFF"}}
	for _, c.Algorithm = range classic.Compared() {
		row := []any{c.Algorithm.Name, c.Algorithm.Cost}
		var r *workload.Result
		for _, c.Load = range workload.Loads() {
			var err error
			if r, err = workload.Run(c); err != nil {
				return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
			}
			row = append(row, fmt.Sprintf("%.2f", r.PerEntry(r.Messages)))
		}
		t.add(append(row, Handoff(r))...)
	}
	return t, nil
}

// Span finds the widest gap between sequence numbers in use at one time, over
// loads from full to light, and whether the nodes entered exactly when they
// did in the textbook form.
func Span(c workload.Config) (Table, error) {
	t := Table{{"ALGORITHM", "WIDEST SPAN", "HIGHEST NUMBER", "ENTRIES AS IN TEXTBOOK"}}
	c.Load = workload.Full
	textbook := map[time.Duration][]*workload.Turn{}
	for _, c.Algorithm = range []classic.Algorithm{classic.Textbook, classic.Modulo, classic.RA} {
		var span, highest uint64
		same := true
		for _, pause := range []time.Duration{0, 1, 4, 16} {
			c.Think = pause * workload.Latency
			r, err := workload.Run(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
			}
			if textbook[pause] == nil {
				textbook[pause] = r.Turns
			}
			same = same && slices.EqualFunc(r.Turns, textbook[pause], func(a, b *workload.Turn) bool {
				return a.Node == b.Node && a.Entered == b.Entered
			})
			span = max(span, r.Span)
			for _, turn := range r.Turns {
				highest = max(highest, turn.Seq)
			}
		}
		var widest any = span
		if c.Algorithm.Name == classic.Modulo.Name {
			widest = "wraps"
		}
		t.add(c.Algorithm.Name, widest, highest, map[bool]string{true: "yes", false: "no"}[same])
	}
	return t, nil
}

// Late holds up each of the first messages of a short run in turn, one a run,
// and counts the runs that had two holders at once.
func Late(c workload.Config) (Table, error) {
	const runs = 100
	t := Table{{"ALGORITHM", "RUNS", "WITH TWO HOLDERS"}}
	// Each entry costs at least one message, so every run has a late one.
	c.Load, c.Entries = workload.Full, runs
	for _, c.Algorithm = range []classic.Algorithm{classic.Timed, classic.TimedBroadcast, classic.Textbook, classic.RA, classic.Central} {
		broken := 0
		for c.Late = 1; c.Late <= runs; c.Late++ {
			if _, err := workload.Run(c); errors.Is(err, workload.ErrOverlap) {
				broken++
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
			}
		}
		t.add(c.Algorithm.Name, runs, broken)
	}
	return t, nil
}

// Starvation sets one reader among writers that always want the lock.
func Starvation(c workload.Config) (Table, error) {
	t := Table{{"ALGORITHM", "WRITES", "READS", "LONGEST READ WAIT", "WRITES THAT PASSED IT"}}
	c.Load, c.Readers = workload.Full, 1
	for _, c.Algorithm = range []classic.Algorithm{classic.WriterPriority, classic.Textbook, classic.RA, classic.Central} {
		r, err := workload.Run(c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
		}
		reads, worst := 0, &workload.Turn{}
		for _, turn := range r.Turns {
			if turn.Mode == lock.Shared {
				reads++
				if turn.Entered-turn.Asked > worst.Entered-worst.Asked {
					worst = turn
				}
			}
		}
		t.add(c.Algorithm.Name, c.Entries-reads, reads, Millis(worst.Entered-worst.Asked), worst.Passed)
	}
	return t, nil
}

// Handoff formats a run's delay between one holder and the next.
func Handoff(r *workload.Result) string {
	if d, ok := r.Handoff(); ok {
		return Millis(d)
	}
	return "nobody waited"
}

// Millis formats a simulated time. A millisecond is one message's latency.
func Millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }
