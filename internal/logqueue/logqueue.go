// Package logqueue writes log lines from a goroutine of its own, so that a slow
// reader of the log holds up no lock and costs no lease. zerolog's diode does so
// too, but can miss a wake-up, and then holds a line back until the next one comes.
package logqueue

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const size = 4096

// Queue holds the lines that are yet to be written. When it is full, new ones are
// dropped and counted.
type Queue struct {
	writes  chan func() // nil ends it
	dropped atomic.Int64
	done    chan struct{}
}

// Start starts a queue, which reports dropped lines to log.
func Start(log zerolog.Logger) *Queue {
	q := &Queue{writes: make(chan func(), size), done: make(chan struct{})}
	go q.run(log)
	return q
}

// Add queues a function that writes one line. It never waits.
func (q *Queue) Add(write func()) {
	select {
	case q.writes <- write:
	default:
		q.dropped.Add(1)
	}
}

// Flush waits until the lines so far are written, or ctx ends.
func (q *Queue) Flush(ctx context.Context) {
	written := make(chan struct{})
	select {
	case q.writes <- func() { close(written) }:
	case <-ctx.Done():
	}
	select {
	case <-written:
	case <-ctx.Done():
	}
}

// Close gives the queued lines two seconds to be written.
func (q *Queue) Close() {
	go func() { q.writes <- nil }()
	select {
	case <-q.done:
	case <-time.After(2 * time.Second):
	}
}

func (q *Queue) run(log zerolog.Logger) {
	defer close(q.done)
	reportDropped := func() {
		if lines := q.dropped.Swap(0); lines > 0 {
			log.Warn().Int64("lines", lines).Msg("dropped log lines, because the log's reader is too slow")
		}
	}
	written := 0
	for write := <-q.writes; write != nil; write = <-q.writes {
		write()
		written++
		// Not after every line, which would take half of what a slow reader can read.
		if len(q.writes) == 0 || written%256 == 0 {
			reportDropped()
		}
	}
	reportDropped()
}
