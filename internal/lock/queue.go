package lock

import (
	"slices"

	"github.com/ralock/ralock/internal/list"
)

// Queue is the holders of one name and the line behind them. Every operation
// but TakeBack takes constant time. The zero Queue is empty.
type Queue struct {
	// One line for each mode and for tries, so that the first waiter of any
	// sort is at the front of one of them.
	patient, tries [2]list.List[Waiter]
	holders        [2]int32 // by mode; copies can bring both together
}

func (q *Queue) line(w *Waiter) *list.List[Waiter] {
	if w.Try {
		return &q.tries[w.Mode]
	}
	return &q.patient[w.Mode]
}

// Add puts w at the back of the line, or among the holders if w.Held. Its Seq
// must not be below that of any waiter in line.
func (q *Queue) Add(w *Waiter) {
	if w.Held {
		q.holders[w.Mode]++
		return
	}
	w.link.Value = w
	q.line(w).Push(&w.link)
}

// Remove takes out a holder or a waiter.
func (q *Queue) Remove(w *Waiter) {
	if w.Held {
		q.holders[w.Mode]--
		w.Held = false
		return
	}
	q.line(w).Remove(&w.link)
}

// Enter turns a waiter into a holder.
func (q *Queue) Enter(w *Waiter) {
	q.Remove(w)
	w.Held = true
	q.Add(w)
}

// TakeBack removes waiters from the back of the line for as long as they are later
// than a newcomer, and returns them in the order that they stood in.
func (q *Queue) TakeBack(isLater func(*Waiter) bool) (taken []*Waiter) {
	for w := q.tail(); w != nil && isLater(w); w = q.tail() {
		q.Remove(w)
		taken = append(taken, w)
	}
	slices.Reverse(taken)
	return taken
}

func (q *Queue) tail() (last *Waiter) {
	for _, w := range []*Waiter{q.patient[Exclusive].Back(), q.patient[Shared].Back(), q.tries[Exclusive].Back(), q.tries[Shared].Back()} {
		if w != nil && (last == nil || w.Seq >= last.Seq) {
			last = w
		}
	}
	return last
}

// Head returns the first waiter, or nil.
func (q *Queue) Head() *Waiter {
	return earlier(q.FirstPatient(Exclusive), q.FirstTry(Exclusive))
}

// FirstPatient returns the first waiter that conflicts with m and is no try.
func (q *Queue) FirstPatient(m Mode) *Waiter { return firstConflict(&q.patient, m) }

// FirstTry returns the first try that conflicts with m.
func (q *Queue) FirstTry(m Mode) *Waiter { return firstConflict(&q.tries, m) }

// HeldAgainst reports whether a holder conflicts with m.
func (q *Queue) HeldAgainst(m Mode) bool {
	return q.holders[Exclusive] > 0 || m == Exclusive && q.holders[Shared] > 0
}

// Idle reports whether nobody holds or waits.
func (q *Queue) Idle() bool { return !q.HeldAgainst(Exclusive) && q.Head() == nil }

func firstConflict(lines *[2]list.List[Waiter], m Mode) *Waiter {
	if m == Shared {
		return lines[Exclusive].Front()
	}
	return earlier(lines[Exclusive].Front(), lines[Shared].Front())
}

func earlier(a, b *Waiter) *Waiter {
	if a == nil || b != nil && b.Seq < a.Seq {
		return b
	}
	return a
}
