package node

import (
	"context"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
)

// pacer lets a burst pass at once, and spaces out a flood.
type pacer struct {
	debt float64 // events, of which each interval forgives one
	at   clock.Time
}

func (p *pacer) wait(ctx context.Context, interval time.Duration) {
	const burst = 32
	now := boottime.Now()
	p.debt = max(0, p.debt-float64(now.Sub(p.at))/float64(interval)) + 1
	p.at = now
	if p.debt > burst {
		sleep(ctx, time.Duration((p.debt-burst)*float64(interval)))
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
