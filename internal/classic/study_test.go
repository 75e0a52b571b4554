package classic

import (
	"strconv"
	"testing"
)

const nodes, entries = 5, 500

// findings runs a study and returns its cells by algorithm and heading.
func findings(t *testing.T, s Study) map[[2]string]string {
	t.Helper()
	table, err := s(Config{Nodes: nodes, Entries: entries, Hold: 2 * Latency, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	cells := map[[2]string]string{}
	for _, row := range table[1:] {
		for i, cell := range row {
			cells[[2]string{row[0], table[0][i]}] = cell
		}
	}
	return cells
}

func expect(t *testing.T, cells map[[2]string]string, algorithm, heading string, least, most float64) {
	t.Helper()
	cell := cells[[2]string{algorithm, heading}]
	if got, err := strconv.ParseFloat(cell, 64); err != nil || got < least || got > most {
		t.Errorf("%s, %s: %q, want %v to %v", algorithm, heading, cell, least, most)
	}
}

func TestCostsShowEachLoadInItsColumn(t *testing.T) {
	cells := findings(t, Costs)
	expect(t, cells, "ra", "LONE", 0, 0.1)
	expect(t, cells, "ra", "LOW", 1, 2*(nodes-1)-1)
	expect(t, cells, "ra", "FULL", 2*(nodes-1), 2*(nodes-1))
}

func TestNumbersModulo2NWouldDo(t *testing.T) {
	cells := findings(t, Span)
	expect(t, cells, "textbook", "WIDEST SPAN", nodes-1, nodes-1)
	expect(t, cells, "modulo", "HIGHEST NUMBER", 2*nodes-1, 2*nodes-1)
	expect(t, cells, "ra", "WIDEST SPAN", 2*nodes, 1e9)
	if got := cells[[2]string{"modulo", "ENTRIES AS IN TEXTBOOK"}]; got != "yes" {
		t.Error("wrapping the numbers changed the run")
	}
}

func TestOneLateMessageBreaksOnlyTheTimedForms(t *testing.T) {
	cells := findings(t, Late)
	for _, algorithm := range []string{"timed", "timed-broadcast"} {
		expect(t, cells, algorithm, "WITH TWO HOLDERS", 1, 100)
	}
	for _, algorithm := range []string{"textbook", "ra", "central"} {
		expect(t, cells, algorithm, "WITH TWO HOLDERS", 0, 0)
	}
}

func TestStrictPriorityStarvesReaders(t *testing.T) {
	cells := findings(t, Starvation)
	expect(t, cells, "writer-priority", "READS", 1, 1) // once the writers have stopped
	for _, algorithm := range []string{"textbook", "ra", "central"} {
		expect(t, cells, algorithm, "READS", entries/nodes-1, entries/nodes+1)
	}
}
