package bench

import (
	"fmt"
	"strconv"
	"time"
)

// Count rounds n to a whole number, with commas between thousands.
func Count[N int | uint64 | float64](n N) string {
	s := strconv.FormatFloat(float64(n), 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Time shows d to two or three digits, and a time that was not measured as a dash.
func Time(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d < time.Millisecond:
		return Figure(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return Figure(d.Seconds()*1e3) + " ms"
	}
	return Figure(d.Seconds()) + " s"
}

// Figure shows x with no more decimals than a benchmark can vouch for.
func Figure(x float64) string {
	switch {
	case x < 1:
		return fmt.Sprintf("%.2f", x)
	case x < 10:
		return fmt.Sprintf("%.1f", x)
	}
	return Count(x)
}

// Columns heads the cells of [Workload.Cells].
var Columns = []string{"Locks/s", "Wait p50", "Wait p99", "Gap p50", "Off share", "New holder", "Overlaps"}

// Cells shows a result of w as a row of a table.
func (w Workload) Cells(r Result) []string {
	gap, skew, turns := "-", "-", "-"
	if w.Contends() {
		skew = fmt.Sprintf("%.0f%%", 100*r.Skew)
	}
	if w.Contends() && w.Limit == 1 {
		gap, turns = Time(r.Gap), fmt.Sprintf("%.0f%%", 100*r.Turns)
	}
	return []string{Count(r.Rate), Time(r.P50), Time(r.P99), gap, skew, turns, Count(r.Overlaps)}
}
