package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
)

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

// show prints value as JSON if jsonFlag is set, and otherwise the rows as a table.
func show(c *cli.Context, value any, rows [][]string) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, value)
	}
	return printTable(c.App.Writer, rows)
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return table.Flush()
}

// inert quotes text that could drive a terminal, or hide in it.
func inert(text string) string {
	for _, r := range text {
		if hides(r) {
			return strconv.Quote(text)
		}
	}
	return text
}

func hides(r rune) bool {
	return r < ' ' || r > '~' && (!unicode.IsPrint(r) || r == unicode.ReplacementChar)
}

// inertJSON escapes such characters in compact JSON, which means the same afterwards.
func inertJSON(text []byte) []byte {
	if !bytes.ContainsFunc(text, hides) {
		return text
	}
	var escaped []byte
	for _, r := range string(text) {
		if !hides(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

func nameList(names []string) string { return inert(strings.Join(names, ", ")) }
