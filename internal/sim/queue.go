package sim

import (
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
)

// event is something due to happen: a call, a message's arrival, or else a tick.
type event struct {
	host    *host // the agent that must be running to handle it, if any
	process int
	do      func()

	from       *host
	connection int
	repeated   bool // it was sent while its link was being remade, and will be sent again
	isLock     bool
	lock       core.Message
	member     membership.Message
}

// eventQueue is a binary heap. A million runs spend much of their time here,
// which is why it is typed and recycles its events.
type eventQueue struct {
	heap  []slot
	count uint64
	free  []*event
}

type slot struct {
	at    time.Duration
	order uint64 // events at one time keep the order that they were scheduled in
	event *event
}

func (a *slot) before(b *slot) bool { return a.at < b.at || a.at == b.at && a.order < b.order }

func (q *eventQueue) due(by time.Duration) bool { return len(q.heap) > 0 && q.heap[0].at <= by }

// push schedules an empty event, for the caller to fill in.
func (q *eventQueue) push(at time.Duration) (e *event) {
	if n := len(q.free); n > 0 {
		e, q.free = q.free[n-1], q.free[:n-1]
	} else {
		e = new(event)
	}
	q.count++
	s, i := slot{at, q.count, e}, len(q.heap)
	q.heap = append(q.heap, s)
	for ; i > 0 && s.before(&q.heap[(i-1)/2]); i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = s
	return e
}

func (q *eventQueue) pop() (time.Duration, *event) {
	first, n := q.heap[0], len(q.heap)-1
	last, i := q.heap[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && q.heap[child+1].before(&q.heap[child]) {
			child++
		}
		if last.before(&q.heap[child]) {
			break
		}
		q.heap[i] = q.heap[child]
	}
	q.heap[i] = last
	q.heap = q.heap[:n]
	return first.at, first.event
}

func (q *eventQueue) recycle(e *event) {
	e.host, e.do, e.from = nil, nil, nil
	q.free = append(q.free, e)
}
