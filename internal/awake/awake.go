// Package awake keeps a process from sleeping while work comes thick and fast.
//
// Waking a core that has gone idle takes longer than all the work of a lock, and
// a lock needs several such wake-ups in a row. So a process that has more than a
// thousand things a second to do looks for the next one rather than sleep.
package awake

import (
	"context"
	"runtime"
	"sync"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
)

// Keeper polls on behalf of every goroutine of a process. A nil Keeper does nothing.
type Keeper struct {
	bell  *bell
	start chan struct{}

	mu      sync.Mutex
	pace    pace
	polling bool
}

// New returns a Keeper, or nil where polling would gain nothing. With several
// processors Go has another thread wait for the sockets, and with one core the
// other end cannot work meanwhile.
func New() (*Keeper, error) {
	if runtime.GOMAXPROCS(0) > 1 || runtime.NumCPU() == 1 {
		return nil, nil
	}
	bell, err := newBell()
	if bell == nil {
		return nil, err
	}
	return &Keeper{bell: bell, start: make(chan struct{}, 1)}, nil
}

// Count notes the start of a piece of work, and how many are now under way.
func (k *Keeper) Count(now clock.Time, underWay int) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pace.count(now, underWay)
	if !k.polling && k.pace.brisk(now) {
		k.polling = true
		k.start <- struct{}{}
	}
}

// Run polls whenever the pace calls for it, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	if k == nil {
		return
	}
	context.AfterFunc(ctx, k.bell.close)
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.start:
			k.bell.ringWhile(k.giveWay)
		}
	}
}

// giveWay lets all others run first, and reports whether to go on polling.
func (k *Keeper) giveWay() bool {
	runtime.Gosched() // to the readers of the sockets, and those whom they wake
	runtime.Gosched() // to the outboxes, which gave way once themselves
	left := boottime.Now()
	yield()
	now := boottime.Now()

	k.mu.Lock()
	defer k.mu.Unlock()
	k.pace.gaveWay(left, now)
	k.polling = k.pace.brisk(now)
	return k.polling
}
