package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/bench"
)

// commandTest is a comparison but no workload: it wraps `true` in the system's own command.
const commandTest = "run"

func comparisons() []string { return append(bench.Names(), commandTest) }

// scores are the figures of a comparison. What was not run has no entry.
type scores struct {
	results  map[string]map[*system]bench.Result // by workload
	commands map[*system]time.Duration
}

func compare(l *lab, r *report) error {
	if l.profiles != "" {
		if err := os.MkdirAll(l.profiles, 0o755); err != nil {
			return err
		}
	}
	crews, lineUp, err := hireAll(l)
	if err != nil {
		return err
	}
	s := scores{
		results:  map[string]map[*system]bench.Result{},
		commands: map[*system]time.Duration{},
	}
	err = s.runWorkloads(l, crews)
	if err == nil && slices.Contains(l.workloads, commandTest) {
		err = s.runCommands(l, crews)
	}
	if err != nil {
		return err
	}
	r.add("line-up", lineUp)
	r.add("details", s.details())
	r.summary = s.summary()
	r.add("summary", r.summary.String())
	r.add("cpu", s.cpu().String())
	r.add("fairness", s.fairness().String())
	r.add("wrapping", s.wrapping().String())
	r.add("targets", s.targets())
	return nil
}

// hireAll starts and warms up the chosen systems, and says which those are.
func hireAll(l *lab) (crews []*crew, lineUp string, err error) {
	var running, skipped []string
	for _, s := range systems {
		if !slices.Contains(l.systems, s.key) {
			continue
		}
		log.Printf("starting %s", s.title)
		c, err := hire(l, s)
		if s.skips(err) {
			skipped = append(skipped, s.title)
			continue
		} else if err != nil {
			return nil, "", fmt.Errorf("starting %s: %w", s.title, err)
		}
		for _, w := range []bench.Workload{bench.Spread, bench.Crowded} {
			if _, err := c.run(w.Plan(prefix, l.duration*time.Duration(1+2*s.warmUp)/4)); err != nil {
				return nil, "", err
			}
		}
		crews = append(crews, c)
		if !s.ours {
			running = append(running, s.title+" "+c.version)
		}
	}
	lineUp = fmt.Sprintf("Median of %d runs of %v.", l.rounds, l.duration)
	if len(running) > 0 {
		lineUp += " Peers: " + strings.Join(running, ", ") + "."
	}
	if len(skipped) > 0 {
		lineUp += " Not installed, so skipped: " + strings.Join(skipped, ", ") + "."
	}
	return crews, lineUp, nil
}

// runWorkloads interleaves the systems, so that a slow minute falls on all alike.
func (s scores) runWorkloads(l *lab, crews []*crew) error {
	type cell struct {
		workload string
		system   *system
	}
	rounds := map[cell][]bench.Result{}
	for round := range l.rounds {
		for _, w := range bench.Standard {
			if !slices.Contains(l.workloads, w.Name) {
				continue
			}
			log.Printf("round %d of %d: %s", round+1, l.rounds, w.Name)
			s.results[w.Name] = map[*system]bench.Result{}
			for _, c := range crews {
				result, err := c.run(w.Plan(prefix, l.duration))
				if err != nil {
					return err
				}
				at := cell{w.Name, c.system}
				rounds[at] = append(rounds[at], result)
				s.results[w.Name][c.system] = bench.Combine(rounds[at])
			}
		}
	}
	return nil
}

// runCommands goes round the servers, so that ralock cannot use a kept permission.
func (s scores) runCommands(l *lab, crews []*crew) error {
	log.Print("timing commands")
	times := map[*system][]time.Duration{}
	for i := range 30 * l.rounds {
		for _, c := range crews {
			if c.wrap == nil || commandTitles[c.system] == "" {
				continue
			}
			took, err := timeCommand(c.wrap(c.addresses[i%hosts]))
			if err != nil {
				return err
			}
			times[c.system] = append(times[c.system], took)
			s.commands[c.system] = bench.Median(times[c.system])
		}
	}
	return nil
}
