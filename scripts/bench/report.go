package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"
)

// report is Markdown in named pieces. A page takes a piece by having the lines
// <!-- bench:NAME --> and <!-- /bench -->, and what is between them is replaced.
// The other pieces are only for the terminal.
type report struct {
	out    io.Writer
	pieces map[string]string
	// The two halves of the README's table, which come from two modes.
	summary table
	crashes map[string]time.Duration // the longest stall after a kill, by system
}

func newReport(out io.Writer) *report { return &report{out: out, pieces: map[string]string{}} }

func (r *report) add(name, text string) {
	if r.pieces[name] = text; text != "" {
		fmt.Fprintf(r.out, "%s\n\n", text)
	}
}

// addJudged adds a table whose targets and verdicts are only for the terminal.
func (r *report) addJudged(name string, t table) {
	r.add(name, t.String())
	r.pieces[name] = t.without("Target", "Verdict").String()
}

func (r *report) write(root string) error {
	for _, page := range []string{"docs/performance.md", "docs/shapes.md", "README.md"} {
		path := filepath.Join(root, page)
		old, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		text, err := r.fill(string(old))
		if err != nil {
			return fmt.Errorf("%s: %w", page, err)
		}
		if text == string(old) {
			continue
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
		log.Print("wrote ", page)
	}
	return nil
}

func (r *report) fill(page string) (string, error) {
	const end = "<!-- /bench -->"
	for name, text := range r.pieces {
		begin := "<!-- bench:" + name + " -->"
		before, rest, found := strings.Cut(page, begin)
		if !found {
			continue
		}
		old, after, found := strings.Cut(rest, end)
		if !found || strings.Contains(old, "<!-- bench:") {
			return "", fmt.Errorf("%s has no %s", begin, end)
		}
		page = before + begin + "\n" + text + "\n\n" + end + after
	}
	return page, nil
}

// table is a heading and rows. With no rows, it is not shown.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) without(headings ...string) table {
	rest := make(table, len(t))
	for column, heading := range t[0] {
		if slices.Contains(headings, heading) {
			continue
		}
		for i, row := range t {
			rest[i] = append(rest[i], row[column])
		}
	}
	return rest
}

// String pads the cells, so that the Markdown reads well on a terminal too.
// Columns of bare figures stand to the right.
func (t table) String() string {
	if len(t) < 2 {
		return ""
	}
	lines := make([]string, len(t))
	rule := ""
	for column := range t[0] {
		width, figures := 3, true
		for i, row := range t {
			width = max(width, utf8.RuneCountInString(row[column]))
			figures = figures && (i == 0 || strings.Trim(row[column], "0123456789,.%-µms MiB") == "")
		}
		format, edge := "| %-*s ", "-"
		if figures {
			format, edge = "| %*s ", ":"
		}
		for i, row := range t {
			lines[i] += fmt.Sprintf(format, width, row[column])
		}
		rule += "|" + strings.Repeat("-", width+1) + edge
	}
	lines[0] += "|\n" + rule
	return strings.Join(lines, "|\n") + "|"
}

func describeMachine() string {
	facts := []string{fmt.Sprint(runtime.NumCPU(), " cores")}
	if cpus, err := cpu.Info(); err == nil && len(cpus) > 0 {
		facts[0] += " of " + cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		facts = append(facts, fmt.Sprintf("%.0f GiB", float64(memory.Total)/(1<<30)))
	}
	kernel, _ := host.KernelVersion()
	facts = append(facts, fmt.Sprintf("%s/%s %s", runtime.GOOS, runtime.GOARCH, versionPattern.FindString(kernel)), runtime.Version())
	return "Measured on " + strings.Join(facts, ", ") + "."
}
