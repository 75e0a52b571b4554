package classic

import (
	"errors"
	"fmt"
	"slices"
	"time"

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

// Study compares runs. It varies the algorithm and the load of a base Config, and
// keeps the rest.
type Study func(base Config) (Table, error)

// Costs counts each algorithm's messages an entry under each load.
func Costs(c Config) (Table, error) {
	t := Table{{"ALGORITHM", "FORMULA", "LONE", "LOW", "FULL", "HANDOFF"}}
	for _, algorithm := range Compared() {
		c.Algorithm = algorithm
		row := []any{c.Algorithm.Name, c.Algorithm.Cost}
		var handoff string // under the last load, which is full
		for _, load := range Loads() {
			c.Load = load
			r, err := Run(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
			}
			row = append(row, fmt.Sprintf("%.2f", r.PerEntry(r.Messages)))
			handoff = r.HandoffText()
		}
		t.add(append(row, handoff)...)
	}
	return t, nil
}

// Span finds the widest gap between sequence numbers in use at one time, over
// loads from full to light, and whether the nodes entered exactly when they
// did in the textbook form.
func Span(c Config) (Table, error) {
	t := Table{{"ALGORITHM", "WIDEST SPAN", "HIGHEST NUMBER", "ENTRIES AS IN TEXTBOOK"}}
	c.Load = Full
	textbook := map[time.Duration][]*Turn{}
	for _, algorithm := range []Algorithm{Textbook, Modulo, RA} {
		c.Algorithm = algorithm
		var span, highest uint64
		same := true
		for _, pause := range []time.Duration{0, 1, 4, 16} {
			c.Think = pause * Latency
			r, err := Run(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
			}
			if textbook[pause] == nil {
				textbook[pause] = r.Turns
			}
			same = same && slices.EqualFunc(r.Turns, textbook[pause], func(a, b *Turn) bool {
				return a.Node == b.Node && a.Entered == b.Entered
			})
			span = max(span, r.Span)
			for _, turn := range r.Turns {
				highest = max(highest, turn.Seq)
			}
		}
		var widest any = span
		if c.Algorithm.Name == Modulo.Name {
			widest = "wraps"
		}
		asInTextbook := "no"
		if same {
			asInTextbook = "yes"
		}
		t.add(c.Algorithm.Name, widest, highest, asInTextbook)
	}
	return t, nil
}

// Late holds up each of the first messages of a short run in turn, one a run,
// and counts the runs that had two holders at once.
func Late(c Config) (Table, error) {
	const runs = 100
	t := Table{{"ALGORITHM", "RUNS", "WITH TWO HOLDERS"}}
	// Each entry costs at least one message, so every run has a late one.
	c.Load = Full
	c.Entries = runs
	for _, algorithm := range []Algorithm{Timed, TimedBroadcast, Textbook, RA, Central} {
		c.Algorithm = algorithm
		broken := 0
		for message := range runs {
			c.Late = message + 1
			if _, err := Run(c); errors.Is(err, ErrOverlap) {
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
func Starvation(c Config) (Table, error) {
	t := Table{{"ALGORITHM", "WRITES", "READS", "LONGEST READ WAIT", "WRITES THAT PASSED IT"}}
	c.Load = Full
	c.Readers = 1
	for _, algorithm := range []Algorithm{WriterPriority, Textbook, RA, Central} {
		c.Algorithm = algorithm
		r, err := Run(c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Algorithm.Name, err)
		}
		reads, worst := 0, &Turn{}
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

// HandoffText formats the delay between one holder and the next.
func (r *Result) HandoffText() string {
	if d, ok := r.Handoff(); ok {
		return Millis(d)
	}
	return "nobody waited"
}

// Millis formats a simulated time. A millisecond is one message's latency.
func Millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }
