package main

import (
	"fmt"
	"log"
	"strconv"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

// scalePoint is one algorithm at one size.
type scalePoint struct {
	row              []string
	fresh, contended float64 // locks a second
}

// scale grows a cluster of each algorithm through the sizes.
func scale(l *lab, r *report) error {
	points := map[string][]scalePoint{}
	for _, algorithm := range algorithms {
		err := l.aside(func(l *lab) error {
			c := &cluster{lab: l, algorithm: algorithm}
			for _, size := range l.sizes {
				log.Printf("%s on %d agents", algorithm, size)
				point, err := measureAt(c, size)
				if err != nil {
					return err
				}
				points[algorithm] = append(points[algorithm], point)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	t := table{{"Agents", "Algorithm", "fresh, locks/s", "Messages a lock", "contended, locks/s", "Messages a lock", "handoff gap", "Heartbeats/s an agent", "Last join"}}
	for i := range l.sizes {
		for _, algorithm := range algorithms {
			t.add(points[algorithm][i].row...)
		}
	}
	r.add("scale-details", t.String())
	r.add("scale", t.without("Heartbeats/s an agent", "Last join").String()+"\n\n"+crossover(l.sizes, points["ra"], points["central"]))
	return nil
}

func measureAt(c *cluster, size int) (p scalePoint, err error) {
	if err := c.grow(size); err != nil {
		return p, err
	}
	contended, handoff := bench.Contended, bench.Handoff
	contended.Clients, handoff.Clients = size, size

	first, err := c.census()
	if err != nil {
		return p, err
	}
	p.row = []string{strconv.Itoa(size), c.algorithm}
	before := first
	for _, w := range []bench.Workload{bench.Fresh, contended, handoff} {
		result, err := c.measure(w, client.Request{}, c.duration/2, c.rounds)
		if err != nil {
			return p, err
		}
		after, err := c.census()
		if err != nil {
			return p, err
		}
		cost := fmt.Sprintf("%.1f", float64(after.messages-before.messages)/float64(result.Entries))
		before = after
		switch w {
		case handoff:
			p.row = append(p.row, bench.Time(result.Gap))
		case contended:
			p.contended, p.row = result.Rate, append(p.row, bench.Count(result.Rate), cost)
		default:
			p.fresh, p.row = result.Rate, append(p.row, bench.Count(result.Rate), cost)
		}
	}
	p.row = append(p.row, bench.Count(c.heartbeatRate(first, before)), bench.Time(c.agents[size-1].startUp))
	return p, nil
}

// crossover names the size from which central stays well ahead in both workloads.
func crossover(sizes []int, ra, central []scalePoint) string {
	const wellAhead = 2 // less is not worth a coordinator
	from := len(sizes)
	for from > 0 && central[from-1].fresh >= wellAhead*ra[from-1].fresh && central[from-1].contended >= wellAhead*ra[from-1].contended {
		from--
	}
	const lead = "at least twice as fast as `ra` on both fresh and contended"
	if from == len(sizes) {
		return fmt.Sprintf("Even at %d agents, `central` was not %s.", sizes[from-1], lead)
	}
	return fmt.Sprintf("From %d agents up, `central` was %s.", sizes[from], lead)
}
