package sim

import (
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/timeline"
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
	ledger     *ledger.Message
}

// eventQueue reuses its events, since a million runs would otherwise spend much
// of their time allocating them.
type eventQueue struct {
	queue timeline.Queue[*event]
	free  []*event
}

func (q *eventQueue) due(by time.Duration) bool { return q.queue.Due(by) }

// push schedules an empty event, for the caller to fill in.
func (q *eventQueue) push(at time.Duration) (e *event) {
	if n := len(q.free); n > 0 {
		e = q.free[n-1]
		q.free = q.free[:n-1]
	} else {
		e = new(event)
	}
	q.queue.Push(at, e)
	return e
}

func (q *eventQueue) pop() (time.Duration, *event) { return q.queue.Pop() }

func (q *eventQueue) recycle(e *event) {
	e.host, e.do, e.from, e.ledger = nil, nil, nil, nil
	q.free = append(q.free, e)
}
