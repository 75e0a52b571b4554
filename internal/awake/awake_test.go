package awake

import (
	"context"
	"io"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
)

// work counts n pieces, one at a time and a gap apart, and returns when the last began.
func work(p *pace, now clock.Time, n int, gap time.Duration) clock.Time {
	for range n {
		now = now.Add(gap)
		p.count(now, 1)
	}
	return now
}

func TestOnlyAStreakOfQuickWorkIsPolledFor(t *testing.T) {
	var p pace
	now := work(&p, 0, 1000, 2*longestGap)
	if p.brisk(now) {
		t.Error("polls at 500 a second")
	}
	if now = work(&p, now, streak-2, time.Microsecond); p.brisk(now) {
		t.Error("polls after a short burst")
	}
	if now = work(&p, now, 1, time.Microsecond); !p.brisk(now.Add(longestGap)) {
		t.Error("does not poll after a streak")
	}
	if p.brisk(now.Add(longestGap + 1)) {
		t.Error("polls on after the work has stopped")
	}
}

func TestPollingRests(t *testing.T) {
	const gap = 100 * time.Microsecond
	for cause, test := range map[string]struct {
		happen func(p *pace, now clock.Time)
		rest   time.Duration
	}{
		"work that overlaps": {func(p *pace, now clock.Time) { p.count(now, 2) }, overlapRest},
		"a hog":              {func(p *pace, now clock.Time) { p.gaveWay(now.Add(-3*time.Millisecond), now) }, 90 * time.Millisecond},
		"a quota":            {func(p *pace, now clock.Time) { p.gaveWay(now.Add(-50*time.Millisecond), now) }, 25 * time.Second},
		"a freeze":           {func(p *pace, now clock.Time) { p.gaveWay(now.Add(-time.Hour), now) }, longestRest},
	} {
		var p pace
		now := work(&p, 0, 1000, gap)
		if p.gaveWay(now.Add(-gap), now); !p.brisk(now) {
			t.Fatal("a brief wait stopped the polling")
		}
		test.happen(&p, now)
		if now = work(&p, now, int(test.rest/gap)-2, gap); p.brisk(now) {
			t.Errorf("polls too soon after %s", cause)
		}
		if now = work(&p, now, 4, gap); !p.brisk(now) {
			t.Errorf("does not poll again after %s", cause)
		}
	}
}

func TestSocketsAreReadWithinAFewRings(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	b, err := newBell()
	if b == nil {
		t.Skip("no polling here: ", err)
	}
	defer b.close()
	// Go's monitor would read them too, thousands of rings later. The best of
	// many rounds counts, since another thread may take the event and be slow.
	fewest := math.MaxInt
	for range 50 {
		from, to, _ := os.Pipe()
		ctx, heard := context.WithCancel(t.Context())
		go func() { _, _ = io.ReadAll(from); from.Close(); heard() }()
		rings := -10 // for the reader to start waiting
		b.ringWhile(func() bool {
			if rings++; rings == 0 {
				to.Close()
			}
			runtime.Gosched()
			return ctx.Err() == nil
		})
		fewest = min(fewest, rings)
	}
	if fewest < 0 || fewest > 5 {
		t.Errorf("it took %d rings", fewest)
	}
}

func TestAKeeperStartsAndStopsWithTheWork(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	k, err := New()
	if k == nil {
		t.Skip("no polling here: ", err)
	}
	go k.Run(t.Context())
	until := func(polling bool, meanwhile func()) {
		for began := time.Now(); time.Since(began) < time.Minute; meanwhile() {
			k.mu.Lock()
			met := k.polling == polling
			k.pace.restUntil = 0 // a busy machine must not put it off
			k.mu.Unlock()
			if met {
				return
			}
		}
		t.Fatalf("polling never became %v", polling)
	}
	for range 3 {
		until(true, func() { k.Count(boottime.Now(), 1) })
		until(false, func() { time.Sleep(time.Millisecond) })
	}
}
