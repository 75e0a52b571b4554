package clock

import (
	"testing"
	"time"
)

func TestNowFollowsTheBootClock(t *testing.T) {
	const slack = 100 * time.Microsecond
	for range 100_000 {
		if before, now, after := bootTime(), Now(), bootTime(); now < before.Add(-slack) || now > after.Add(slack) {
			t.Fatalf("%d is not between %d and %d", now, before, after)
		}
	}
}

func TestAReadingFromBeforeASuspendIsNotCarriedForward(t *testing.T) {
	latest.Store(&reading{boot: 1, at: time.Now().Add(-time.Hour).Round(0)})
	if before := bootTime(); Now() < before {
		t.Error("the clock missed an hour")
	}
}
