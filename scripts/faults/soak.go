package main

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ralock/ralock/client"
)

// A gauge is flat if it grows by no more than a tenth plus its slack.
type gauge struct {
	name, metric string
	unit, slack  float64
}

var gauges = []gauge{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20, 1},
	{"descriptors", "process_open_fds", 1, 2},
	{"goroutines", "go_goroutines", 1, 2},
}

// soak samples every agent between faults. Only the two that are never
// restarted can show a leak, so only they are judged.
func soak(cl *cluster) {
	c := campaign{cluster: cl, spared: cl.hosts[:2]}
	defer c.report()
	c.addGuests()
	c.startLoad()
	for _, h := range c.hosts {
		c.workers.Go(func() { // state kept for each name would be a leak
			for sleep(c.ctx, 100*time.Millisecond) {
				<-h.take(goClient, client.Request{Name: unique("fresh")}, 0).done
			}
		})
	}

	samples := map[*host][]map[string]float64{}
	for end := now() + cmp.Or(c.duration, 30*time.Minute); now() < end; {
		c.randomRound()
		time.Sleep(c.lease / 5)
		for _, h := range c.hosts {
			sample, err := h.metrics()
			c.must(err)
			samples[h] = append(samples[h], sample)
			c.notef("%s: %v", h, sample)
		}
	}
	for _, h := range c.hosts {
		for _, g := range gauges {
			quarters := g.quarters(samples[h])
			switch {
			case quarters == nil:
				c.fatalf("too few samples; use a longer -duration")
			case !slices.Contains(c.spared, h):
				c.notef("%s (restarted) %s by quarter: %.1f", h, g.name, quarters)
			case g.flat(quarters):
				c.reportf("%s %s by quarter: %.1f, flat", h, g.name, quarters)
			default:
				c.failf("%s %s by quarter: %.1f, growing", h, g.name, quarters)
			}
		}
	}
}

// quarters returns the median of each quarter of the samples.
func (g gauge) quarters(samples []map[string]float64) (medians []float64) {
	n := len(samples)
	for q := 0; q < 4 && n >= 4; q++ {
		var values []float64
		for _, s := range samples[q*n/4 : (q+1)*n/4] {
			values = append(values, s[g.metric]/g.unit)
		}
		slices.Sort(values)
		medians = append(medians, values[len(values)/2])
	}
	return medians
}

// flat leaves the first quarter for warming up.
func (g gauge) flat(quarters []float64) bool { return quarters[3] <= quarters[1]*1.1+g.slack }

func (h *host) metrics() (map[string]float64, error) {
	// No proxy, and no idle connection to count as the agent's.
	web := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := web.Get("http://" + h.address() + ":" + httpPort + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	sample := map[string]float64{}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		value, err := strconv.ParseFloat(text, 64)
		if err == nil && slices.ContainsFunc(gauges, func(g gauge) bool { return g.metric == name }) {
			sample[name] = value
		}
	}
	if len(sample) < len(gauges) {
		return nil, fmt.Errorf("%s's /metrics has only %v", h, sample)
	}
	return sample, nil
}
