package boottime

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/ralock/ralock/internal/clock"
)

// Now counts the time that the machine spends asleep, as CLOCK_MONOTONIC_RAW
// does on macOS: a lease runs out during a sleep like at any other time.
func Now() clock.Time {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &ts); err != nil {
		panic("reading CLOCK_MONOTONIC_RAW: " + err.Error())
	}
	return clock.Time(ts.Nano())
}

// NowAndWall adds the wall clock, as the time since 1970.
func NowAndWall() (clock.Time, time.Duration) { return Now(), time.Duration(time.Now().UnixNano()) }
