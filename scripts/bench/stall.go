package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/ralock/ralock/internal/bench"
)

var stallSystems = []*system{
	viaAgent,
	viaTLS,
	embedded,
	{key: viaAgent.key, title: "ralock, `central`", ours: true, led: true, start: startAgents("central"), connect: dialAgent},
	etcd,
	zooKeeper,
	// Without the option, each lock would wait for the frozen server's timeout.
	{key: redlock.key, title: "Redlock, fail-fast", start: redlock.start, connect: oneEach(dialRedlock(redsync.WithFailFast(true)))},
}

// The places of servers in a deployment.
const (
	leader   = 0
	survivor = 1 // the client's server
	follower = 2
)

type fault struct {
	title  string
	victim int
	signal syscall.Signal
}

var faults = []fault{
	{"Follower killed", follower, syscall.SIGKILL},
	{"Follower frozen", follower, syscall.SIGSTOP},
	{"Leader killed", leader, syscall.SIGKILL},
	{"Leader frozen", leader, syscall.SIGSTOP},
}

// aftermath is how long a probe goes on after the fault, or longer while it is
// stalled. It includes the change of view at the end of the victim's lease.
const aftermath = 7 * time.Second

// stall gives each system each fault, on servers started for the purpose.
func stall(l *lab, r *report) error {
	t := table{{"Longest wait for a new name"}}
	for _, f := range faults {
		t[0] = append(t[0], f.title)
	}
	r.crashes = map[string]time.Duration{}
	for _, s := range stallSystems {
		if !slices.Contains(l.systems, s.key) {
			continue
		}
		cells, crash, err := stallsOf(l, s)
		if s.skips(err) {
			continue
		} else if err != nil {
			return err
		}
		r.crashes[strings.TrimSuffix(s.title, ", fail-fast")] = crash
		t.add(append([]string{s.title}, cells...)...)
	}
	r.add("stall", t.String())
	return nil
}

// stallsOf also returns the longest of the stalls that follow a kill.
func stallsOf(l *lab, s *system) (cells []string, crash time.Duration, err error) {
	for _, f := range faults {
		var longest time.Duration
		if s.led || f.victim != leader {
			log.Printf("%s: %s", s.title, f.title)
			err := l.aside(func(l *lab) (err error) {
				longest, err = f.measure(l, s)
				return err
			})
			if err != nil {
				return nil, 0, fmt.Errorf("%s, %s: %w", s.title, f.title, err)
			}
		}
		if f.signal == syscall.SIGKILL {
			crash = max(crash, longest)
		}
		cells = append(cells, bench.Time(longest))
	}
	return cells, crash, nil
}

// measure strikes while the client is at work, and returns its longest wait from then on.
func (f fault) measure(l *lab, s *system) (time.Duration, error) {
	c, err := hire(l, s)
	if err != nil {
		return 0, err
	}
	warmUp := time.Second + time.Duration(s.warmUp)*time.Second/4
	p := probe{From: time.Now().Add(warmUp)}
	p.Until = p.From.Add(aftermath)
	w := c.workers[survivor]
	_ = w.orders.Encode(order{Probe: &p}) // receive explains a dead worker
	if err := l.sleep(time.Until(p.From)); err != nil {
		return 0, err
	}
	victim := c.workers[f.victim].Process // which is an embedded node
	if c.servers != nil {
		victim = c.servers[f.victim]
	}
	if err := victim.Signal(f.signal); err != nil {
		return 0, err
	}
	answer, err := w.receive(p.Until.Add(bench.Patience))
	return answer.Stall, err
}

// probe is one client that locks and unlocks new names, from now until a time.
type probe struct{ From, Until time.Time }

// run returns the longest time between two grants, of which the second is after From.
// A failure is part of the wait: the client goes on to the next name.
func (p probe) run(c bench.Client) (longest time.Duration) {
	last := time.Now()
	names := fmt.Sprint(prefix, last.UnixNano(), "-")
	for i := 0; last.Before(p.Until); i++ {
		if err := c.Lock(context.Background(), fmt.Sprint(names, i)); err != nil {
			time.Sleep(time.Millisecond)
			continue
		}
		now := time.Now()
		if now.After(p.From) {
			longest = max(longest, now.Sub(last))
		}
		last = now
		_ = c.Unlock() // the name is not used again
	}
	return longest
}
