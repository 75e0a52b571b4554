package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/bench"
)

// The chart has a panel for each workload, two abreast, and a dot for each
// system. The scale is logarithmic, since one panel can span 3 to 4 decades.
const (
	panelWidth = 450
	labelWidth = 132
	plotWidth  = 230
	rowHeight  = 19
	margin     = 20
)

func (s scores) chart() []byte {
	var body strings.Builder
	workloads, height := s.workloads(), 0
	for i, w := range workloads {
		panelHeight := 80 + rowHeight*len(s.results[w.Name])
		x, y := margin+i%2*panelWidth, margin+i/2*panelHeight
		fmt.Fprintf(&body, "<g transform='translate(%d %d)'>\n%s</g>\n", x, y, panel(w, s.results[w.Name]))
		height = y + panelHeight + margin
	}
	return fmt.Appendf(nil, `<svg xmlns='http://www.w3.org/2000/svg' width='%[1]d' height='%[2]d' viewBox='0 0 %[1]d %[2]d' font-family='Helvetica, Arial, sans-serif' font-size='12' fill='#24292f'>
<title>ralock beside other lock services</title>
<rect width='100%%' height='100%%' fill='white'/>
%[3]s<text x='%[4]d' y='%[5]d' fill='#57606a'>Logarithmic scales. † Not fault tolerant.</text>
</svg>
`, 2*(panelWidth+margin), height, &body, margin, height-margin*3/4)
}

func panel(w bench.Workload, results map[*system]bench.Result) string {
	unit, show := "locks a second; more is better", bench.Count[float64]
	value := func(r bench.Result) float64 { return max(r.Rate, 1) }
	if w == bench.Handoff {
		unit, show = "gap between holders; less is better", func(ns float64) string { return bench.Time(time.Duration(ns)) }
		value = func(r bench.Result) float64 { return max(float64(r.Gap), 1) }
	}
	low, high := math.Inf(1), math.Inf(-1)
	for _, r := range results {
		decade := math.Floor(math.Log10(value(r)))
		low, high = min(low, decade), max(high, decade+1)
	}
	place := func(v float64) float64 { return labelWidth + plotWidth*(math.Log10(v)-low)/(high-low) }

	var svg strings.Builder
	const top = 38
	bottom := top + rowHeight*len(results)
	fmt.Fprintf(&svg, "<text y='12' font-size='14'><tspan font-weight='bold'>%s</tspan>: %s</text>\n", w.Name, w.About())
	fmt.Fprintf(&svg, "<text y='29' fill='#57606a'>%s</text>\n", unit)
	for decade := low; decade <= high; decade++ {
		tick := math.Pow(10, decade)
		label := strings.NewReplacer(",000,000", "M", ",000", "k", ".0 ", " ").Replace(show(tick))
		fmt.Fprintf(&svg, "<path d='M%.1f %dV%d' stroke='#e4e8ec'/>\n", place(tick), top, bottom)
		fmt.Fprintf(&svg, "<text x='%.1f' y='%d' text-anchor='middle' font-size='10' fill='#57606a'>%s</text>\n", place(tick), bottom+13, label)
	}
	for i, sys := range among(results) {
		color, weight := "#6e7781", "normal"
		if sys.ours {
			color, weight = "#0b62d6", "bold"
		}
		v, y := value(results[sys]), top+rowHeight*i+rowHeight/2
		fmt.Fprintf(&svg, "<text x='%d' y='%d' text-anchor='end' font-weight='%s'>%s</text>\n", labelWidth-8, y+4, weight, sys.label())
		fmt.Fprintf(&svg, "<path d='M%d %dH%.1f' stroke='%s' stroke-width='2' opacity='.4'/>\n", labelWidth, y, place(v), color)
		fmt.Fprintf(&svg, "<circle cx='%.1f' cy='%d' r='4.5' fill='%s'/>\n", place(v), y, color)
		fmt.Fprintf(&svg, "<text x='%.1f' y='%d' font-weight='%s'>%s</text>\n", place(v)+9, y+4, weight, show(v))
	}
	return svg.String()
}
