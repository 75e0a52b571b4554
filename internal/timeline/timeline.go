// Package timeline orders the events of a simulation.
package timeline

import "time"

// Queue gives out events by their time, and those of one time in the order that
// they were pushed, so that a run replays exactly. The zero Queue is empty.
//
// The simulators spend much of their time here. So it is a binary heap of its
// own: container/heap would allocate for each event, and call through an
// interface for each comparison.
type Queue[E any] struct {
	heap   []entry[E]
	pushed uint64
}

type entry[E any] struct {
	key
	event E
}

type key struct {
	at    time.Duration
	order uint64
}

func (a *key) before(b *key) bool { return a.at < b.at || a.at == b.at && a.order < b.order }

// Empty reports whether no event is left.
func (q *Queue[E]) Empty() bool { return len(q.heap) == 0 }

// Due reports whether there is an event at or before a time.
func (q *Queue[E]) Due(by time.Duration) bool { return len(q.heap) > 0 && q.heap[0].at <= by }

// Push adds an event.
func (q *Queue[E]) Push(at time.Duration, event E) {
	q.pushed++
	added := entry[E]{key{at, q.pushed}, event}
	q.heap = append(q.heap, added)
	heap := q.heap
	hole := len(heap) - 1
	for hole > 0 {
		parent := (hole - 1) / 2
		if heap[parent].before(&added.key) {
			break
		}
		heap[hole] = heap[parent]
		hole = parent
	}
	heap[hole] = added
}

// Pop removes the first event. The queue must not be empty.
func (q *Queue[E]) Pop() (at time.Duration, event E) {
	heap := q.heap
	size := len(heap) - 1
	first, last := heap[0], heap[size]
	hole := 0
	for child := 1; child < size; child = 2*hole + 1 {
		if child+1 < size && heap[child+1].before(&heap[child].key) {
			child++
		}
		if last.before(&heap[child].key) {
			break
		}
		heap[hole] = heap[child]
		hole = child
	}
	heap[hole] = last
	q.heap = q.heap[:size]
	return first.at, first.event
}
