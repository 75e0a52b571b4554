// Package sim runs whole clusters on a simulated clock, network and disk. It
// drives the agent's own state machine, checks the promises at every step, and
// replays exactly from a seed.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// maxHosts bounds the hosts of one world, counting those that join.
const maxHosts = 12

// Config describes a world as it starts: all hosts are members, and none is active yet.
type Config struct {
	Seed       uint64
	Hosts      int
	Lease      time.Duration
	Algorithm  string
	MaxCounter uint32    // 0 is the real one
	Rates      []int64   // of the hosts' clocks, in thousandths; 1000 where missing
	Trace      io.Writer // optional
}

// World is hosts, their clients and the network between them. Its clock is the
// true one, which no host can read.
type World struct {
	config Config
	rand   *rand.Rand
	now    time.Duration
	events eventQueue
	hosts  []*host
	net    network
	judge  judge
	// onSend sees each membership message, to time faults by the protocol.
	onSend func(from *host, e *membership.Envelope)
	err    error // the first broken promise
}

// New returns a world whose hosts have just started.
func New(config Config) *World {
	if config.MaxCounter == 0 {
		config.MaxCounter = lock.MaxCounter
	}
	w := &World{config: config, rand: rand.New(rand.NewPCG(config.Seed, 0))}
	w.net.latency, w.net.relays = 500*time.Microsecond, true
	w.judge = judge{world: w, views: map[uint64]*membership.View{}, tokens: map[string]uint64{}}
	w.judge.succeeded = map[string]bool{}
	w.judge.periods, w.judge.breaks = map[period]*starts{}, map[string]*job{}
	view := &membership.View{Cluster: 1, Epoch: 1, Lease: config.Lease, Algorithm: config.Algorithm}
	for range config.Hosts {
		h := w.addHost()
		view.Members = append(view.Members, membership.Member{ID: h.disk.ID, Name: h.disk.Name})
	}
	for _, h := range w.hosts {
		h.disk.View = view
		h.start()
	}
	return w
}

// runFor lets time pass.
func (w *World) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// runUntil lets time pass until a condition is met, and reports whether it was.
func (w *World) runUntil(limit time.Duration, met func() bool) bool {
	const look = 20 * time.Millisecond
	for end := w.now + limit; w.now < end && w.err == nil; {
		next := min(end, w.now+look)
		for w.err == nil && w.events.due(next) {
			var e *event
			w.now, e = w.events.pop()
			w.dispatch(e)
		}
		w.now = next
		if met() {
			return true
		}
	}
	return false
}

func (w *World) dispatch(e *event) {
	h := e.host
	switch {
	case h == nil:
		e.do()
	case h.site == nil || h.process != e.process: // for a process that is gone
	case h.paused:
		h.backlog = append(h.backlog, e)
		return
	default:
		h.handle(e)
	}
	w.events.recycle(e)
}

// after schedules something that happens outside any agent.
func (w *World) after(d time.Duration, do func()) { w.events.push(w.now + d).do = do }

func (w *World) failf(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("seed %d, at %v: %s", w.config.Seed, w.now, fmt.Sprintf(format, args...))
	}
}

func (w *World) tracef(format string, args ...any) {
	if w.config.Trace != nil && w.err == nil {
		fmt.Fprintf(w.config.Trace, "%12v %s\n", w.now.Round(time.Microsecond), fmt.Sprintf(format, args...))
	}
}

// upTo returns a random duration below d.
func (w *World) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d) + 1))
}

func (w *World) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

func pick[T any](w *World, choices ...T) T { return choices[w.rand.IntN(len(choices))] }
