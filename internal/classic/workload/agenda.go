package workload

import (
	"container/heap"
	"time"
)

// agenda is simulated time: events by when they are due, then as they were added.
type agenda struct {
	now    time.Duration
	added  uint64
	events events
}

type event struct {
	at    time.Duration
	order uint64
	do    func()
}

func (a *agenda) at(t time.Duration, do func()) {
	a.added++
	heap.Push(&a.events, &event{t, a.added, do})
}

// step runs the next event, and reports whether there was one.
func (a *agenda) step() bool {
	if len(a.events) == 0 {
		return false
	}
	e := heap.Pop(&a.events).(*event)
	a.now = e.at
	e.do()
	return true
}

type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(v any)   { *e = append(*e, v.(*event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
