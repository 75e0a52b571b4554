package cli

import (
	"bufio"
	"unicode/utf8"
)

// table prints rows in columns, a batch at a time, so that a long one needs little
// memory. Unlike with text/tabwriter, a column keeps its width for later batches.
type table struct {
	out    *bufio.Writer
	widths []int
	cells  []string // of the batch
}

func (t *table) addRow(cells ...string) error {
	const batchRows = 1024
	if t.widths == nil {
		t.widths = make([]int, len(cells))
	}
	for i, cell := range cells {
		cell = inert(cell)
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		t.cells = append(t.cells, cell)
	}
	if len(t.cells) < batchRows*len(t.widths) {
		return nil
	}
	return t.flush()
}

func (t *table) flush() (err error) {
	const gap = 2
	var line []byte
	for i, cell := range t.cells {
		line = append(line, cell...)
		if column := i % len(t.widths); column < len(t.widths)-1 {
			for range t.widths[column] + gap - utf8.RuneCountInString(cell) {
				line = append(line, ' ')
			}
			continue
		}
		_, err = t.out.Write(append(line, '\n'))
		line = line[:0]
	}
	t.cells = t.cells[:0]
	return err
}
