package classic

import (
	"encoding/xml"
	"strings"
	"testing"
)

func TestEveryMessageIsAnArrowInsideThePicture(t *testing.T) {
	for _, a := range All() {
		r, err := Run(Config{Algorithm: a, Nodes: 3, Load: Full, Entries: 6, Hold: Latency, Trace: MaxFlights})
		if err != nil {
			t.Fatal(err)
		}
		var svg struct {
			Width  float64 `xml:"width,attr"`
			Height float64 `xml:"height,attr"`
			Arrows []struct {
				X1     float64 `xml:"x1,attr"`
				X2     float64 `xml:"x2,attr"`
				Y2     float64 `xml:"y2,attr"`
				Stroke string  `xml:"stroke,attr"`
			} `xml:"line"`
		}
		if err := xml.Unmarshal(SVG(r), &svg); err != nil {
			t.Fatal(a.Name, err)
		}
		if want := len(r.Flights) + len(r.Sent); len(svg.Arrows) != want { // the legend has one of each kind
			t.Errorf("%s: %d arrows, want %d", a.Name, len(svg.Arrows), want)
		}
		for _, arrow := range svg.Arrows {
			if arrow.X1 >= arrow.X2 || arrow.X2 > svg.Width || arrow.Y2 > svg.Height || !strings.HasPrefix(arrow.Stroke, "#") {
				t.Errorf("%s: bad arrow %+v", a.Name, arrow)
			}
		}
	}
}
