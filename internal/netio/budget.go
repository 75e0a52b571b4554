package netio

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// keptOnBudget is the largest buffer that an idle outbox keeps, if it is one of many.
const keptOnBudget = 4 << 10

// Budget bounds the unsent bytes of many outboxes together. When they are over
// it, those that have been stuck for longest fail, so a reader that keeps up is
// not harmed by those that do not.
type Budget struct {
	limit int64
	used  atomic.Int64
	moves atomic.Uint64 // stands in for a clock

	mu       sync.Mutex
	outboxes map[*Outbox]struct{}
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit, outboxes: map[*Outbox]struct{}{}} }

// Add puts an outbox on the budget. Call the result once the outbox is done.
func (b *Budget) Add(o *Outbox) (remove func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outboxes[o] = struct{}{}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.budget, o.moved = b, b.moves.Add(1)
	b.used.Add(int64(o.unsent))
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.outboxes, o)
	}
}

func (b *Budget) enforce() {
	if b.used.Load() <= b.limit {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	type stuck struct {
		*Outbox
		since uint64
	}
	var all []stuck
	for o := range b.outboxes {
		o.mu.Lock()
		if o.unsent > 0 {
			all = append(all, stuck{o, o.moved})
		}
		o.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b stuck) int { return cmp.Compare(a.since, b.since) })
	for _, o := range all {
		if b.used.Load() <= b.limit-b.limit/8 { // so that the next search is not soon
			return
		}
		o.mu.Lock()
		o.failLocked(ErrBacklog)
		o.mu.Unlock()
	}
}
