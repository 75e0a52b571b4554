package classic

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/internal/timeline"
)

// The checks that a run can fail.
var (
	ErrOverlap = errors.New("two holders at once")
	ErrStuck   = errors.New("no progress")
)

// run is one workload in progress.
type run struct {
	Result
	now    time.Duration
	events timeline.Queue[func()]
	hosts  []*host
	// Two streams, so that a seed gives every algorithm the same clients.
	network, clients *rand.Rand

	planned, finished int
	holders           int
	changed           time.Duration // when a request last began or ended
	lastHolder        *Turn         // while the lock is free
	overlap           error         // the first
}

// Run runs a workload until its last release. After ErrOverlap the Result is
// still whole.
func Run(c Config) (*Result, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	r := &run{
		Result:  Result{Config: c, Sent: map[Kind]int{}, Handled: make([]int, c.Nodes)},
		network: rand.New(rand.NewPCG(c.Seed, 1)),
		clients: rand.New(rand.NewPCG(c.Seed, 2)),
	}
	for p := range c.Nodes {
		r.hosts = append(r.hosts, &host{run: r, self: lock.Peer(p), arrival: make([]time.Duration, c.Nodes)})
	}
	for _, h := range r.hosts {
		if c.Load == Full || int(h.self) == c.Nodes-1 {
			r.plan(h, 0)
		}
	}
	for _, h := range r.hosts {
		h.node = c.Algorithm.New(h)
	}

	// A token can circle for ever, so a run may be stuck and still have events.
	patience := c.Hold + LateBy + 10*time.Duration(c.Nodes)*Latency
	for r.finished < c.Entries {
		stalled := len(r.Turns) > r.finished && r.now-r.changed > patience
		if stalled || r.events.Empty() {
			return nil, fmt.Errorf("%w after %d of %d entries", ErrStuck, r.finished, c.Entries)
		}
		at, do := r.events.Pop()
		r.now = at
		do()
	}
	r.Elapsed = r.now
	return &r.Result, r.overlap
}

// plan schedules h's next request, if the workload has one left.
func (r *run) plan(h *host, pause time.Duration) {
	if r.planned < r.Entries {
		r.planned++
		think := time.Duration(r.clients.ExpFloat64() * float64(r.Think))
		h.After(pause+think, func() { r.request(h) })
	}
}

func (r *run) request(h *host) {
	t := &Turn{Node: h.self, Mode: r.mode(h.self), Asked: r.now}
	h.turn = t
	r.Turns = append(r.Turns, t)
	r.changed = r.now
	t.Seq = h.node.Request(t.Mode)
	for _, other := range r.hosts {
		if o := other.turn; o != nil {
			r.Span = max(r.Span, max(o.Seq, t.Seq)-min(o.Seq, t.Seq))
		}
	}
}

func (r *run) enter(h *host) {
	t := h.turn
	for _, other := range r.hosts {
		switch o := other.turn; {
		case o == nil || o == t || !o.Mode.Conflicts(t.Mode):
		case o.holding:
			t.Overlapped = true
			o.Overlapped = true
			if r.overlap == nil {
				r.overlap = fmt.Errorf("%w: nodes %d and %d at %v", ErrOverlap, o.Node, t.Node, r.now.Round(time.Microsecond))
			}
		case o.Asked < t.Asked:
			o.Passed++
		}
	}
	if last := r.lastHolder; last != nil && last.Node != t.Node && t.Asked < last.Left {
		r.handoffs = append(r.handoffs, r.now-last.Left)
	}
	t.Entered = r.now
	t.holding = true
	r.holders++
	r.lastHolder = nil
	r.changed = r.now
	h.After(r.Hold, func() { r.release(h) })
}

func (r *run) release(h *host) {
	h.turn.Left = r.now
	h.turn.holding = false
	r.holders--
	if r.holders == 0 {
		r.lastHolder = h.turn
	}
	h.turn = nil
	r.changed = r.now
	r.finished++
	h.node.Release()
	if r.Load == Low {
		r.plan(r.hosts[r.clients.IntN(r.Nodes)], quiet)
	} else {
		r.plan(h, 0)
	}
}
