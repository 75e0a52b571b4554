package classic

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"maps"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

// MaxFlights is as many arrows as a diagram can usefully hold.
const MaxFlights = 5000

// Sizes, in pixels.
const (
	left, right, top, bottom = 80, 30, 100, 60
	laneGap                  = 90
	barHeight                = 18
	minPlot, maxPlot         = 790, 20_000
	perLatency               = 50
)

const (
	ink, faint = "#222222", "#777777"
	waitFill   = "#e4e4e4"
	holdFill   = "#333333"
	shareFill  = "#5b7f95"
	clashFill  = "#d00000"
)

type stroke struct{ color, dashes string }

// strokes differ in dashes too, for readers who cannot tell the colors apart.
var strokes = map[Kind]stroke{
	Request:  {"#0072b2", "none"},
	Reply:    {"#009e73", "6 3"},
	Grant:    {"#009e73", "6 3"},
	Release:  {"#d55e00", "2 3"},
	Deferred: {"#cc79a7", "2 3"},
	Token:    {"#e69f00", "none"},
}

type canvas struct {
	bytes.Buffer
	run   *Result
	end   time.Duration
	width float64 // of the plot
}

// SVG draws a run that kept its Flights as a space-time diagram: a line for each
// node, time running to the right, and an arrow for each message.
func SVG(r *Result) []byte {
	c := &canvas{run: r, end: r.Elapsed}
	for _, f := range r.Flights {
		c.end = max(c.end, f.Arrived)
	}
	c.width = min(max(perLatency*float64(c.end)/float64(Latency), minPlot), maxPlot)
	title := html.EscapeString(fmt.Sprintf("%s: %d nodes, %d entries, %d messages", r.Algorithm.Title, r.Nodes, r.Entries, r.Messages))

	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="sans-serif" font-size="13">`,
		left+c.width+right, c.y(lock.Peer(r.Nodes-1))+bottom)
	c.printf(`<title>%s</title>`, title)
	c.printf(`<rect width="100%%" height="100%%" fill="white"/>`)
	c.printf(`<text x="16" y="28" font-size="16" font-weight="bold" fill="%s">%s</text>`, ink, title)
	c.legend()
	c.axes()
	for _, t := range r.Turns {
		c.turn(t)
	}
	for _, f := range r.Flights {
		// Arrows run between the edges of the bars, to leave their labels clear.
		edge := barHeight / 2 * float64(cmp.Compare(f.To, f.From))
		c.arrow(f.Kind, c.x(f.Sent), c.y(f.From)+edge, c.x(f.Arrived), c.y(f.To)-edge)
	}
	c.printf(`</svg>`)
	return c.Bytes()
}

func (c *canvas) x(t time.Duration) float64 { return left + c.width*float64(t)/float64(c.end) }
func (c *canvas) y(p lock.Peer) float64     { return top + laneGap*float64(p) }

func (c *canvas) legend() {
	const y, step = 56, 112
	x := 16.0
	label := func(s string) {
		c.text(x+38, y, "start", ink, s)
		x += step
	}
	for _, kind := range slices.Sorted(maps.Keys(c.run.Sent)) {
		c.printf(`<marker id="%s" viewBox="0 0 10 8" refX="10" refY="4" markerWidth="7" markerHeight="6" orient="auto"><path d="M0 0L10 4L0 8z" fill="%s"/></marker>`,
			kind, strokes[kind].color)
		c.arrow(kind, x, y, x+32, y)
		label(string(kind))
	}
	swatch := func(fill, s string) {
		c.bar(x, x+32, y, fill)
		label(s)
	}
	swatch(waitFill, "waiting")
	swatch(holdFill, "holding")
	if c.run.Readers > 0 {
		swatch(shareFill, "reading")
	}
	if slices.ContainsFunc(c.run.Turns, func(t *Turn) bool { return t.Overlapped }) {
		swatch(clashFill, "overlap")
	}
}

func (c *canvas) axes() {
	base := c.y(lock.Peer(c.run.Nodes-1)) + 25
	tick := Latency
	for i := 0; c.x(tick)-left < 70; i++ {
		tick = tick * []time.Duration{4, 5, 4}[i%3] / 2 // 1, 2, 5, 10, ...
	}
	for t := time.Duration(0); t <= c.end; t += tick {
		c.line(c.x(t), top-20, c.x(t), base, "#eeeeee")
		c.text(c.x(t), base+12, "middle", faint, fmt.Sprint(t.Milliseconds(), " ms"))
	}
	for p := range lock.FirstPeers(c.run.Nodes).All() {
		c.line(left, c.y(p), left+c.width, c.y(p), faint)
		c.text(16, c.y(p), "start", ink, fmt.Sprint("node ", p))
	}
}

func (c *canvas) turn(t *Turn) {
	fill := holdFill
	if t.Overlapped {
		fill = clashFill
	} else if t.Mode == lock.Shared {
		fill = shareFill
	}
	asked, entered, y := c.x(t.Asked), c.x(t.Entered), c.y(t.Node)
	c.bar(asked, entered, y, waitFill)
	c.bar(entered, c.x(t.Left), y, fill)
	if label := fmt.Sprint("seq ", t.Seq); t.Seq > 0 && entered-asked > float64(8*len(label)+4) {
		c.text(asked+4, y, "start", ink, label)
	}
}

func (c *canvas) bar(from, to, y float64, fill string) {
	c.printf(`<rect x="%.1f" y="%.1f" width="%.1f" height="%d" fill="%s"/>`, from, y-barHeight/2, to-from, barHeight, fill)
}

func (c *canvas) line(x1, y1, x2, y2 float64, color string) {
	c.printf(`<path d="M%.1f %.1fL%.1f %.1f" stroke="%s"/>`, x1, y1, x2, y2, color)
}

func (c *canvas) arrow(kind Kind, x1, y1, x2, y2 float64) {
	c.printf(`<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s" stroke-width="1.5" stroke-dasharray="%s" marker-end="url(#%s)"/>`,
		x1, y1, x2, y2, strokes[kind].color, strokes[kind].dashes, kind)
}

// text centers s on the height y.
func (c *canvas) text(x, y float64, anchor, color, s string) {
	c.printf(`<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`, x, y+4.5, anchor, color, s)
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }
