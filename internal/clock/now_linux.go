package clock

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// reading is CLOCK_BOOTTIME, and Go's two clocks just after it.
type reading struct {
	boot Time
	at   time.Time
}

var latest atomic.Pointer[reading]

// Now counts the time that the machine spends suspended, which Go's monotonic
// clock leaves out: a lease runs out during a suspend like at any other time.
//
// That takes a system call, which would be half the cost of a lock. So a reading
// is carried forward for a millisecond, as long as the wall clock, which does
// count a suspend, agrees that no more has passed.
func Now() Time {
	const (
		reuse     = time.Millisecond
		precision = 10 * time.Microsecond
	)
	before := time.Now()
	if r := latest.Load(); r != nil && within(r.at, before, reuse) {
		return r.boot.Add(before.Sub(r.at))
	}
	r := &reading{bootTime(), time.Now()}
	if within(before, r.at, precision) { // nothing came between the readings
		latest.Store(r)
	}
	return r.boot
}

// within reports whether both clocks put b after a by less than limit.
func within(a, b time.Time, limit time.Duration) bool {
	monotonic, wall := b.Sub(a), time.Duration(b.UnixNano()-a.UnixNano())
	return 0 <= min(monotonic, wall) && max(monotonic, wall) < limit
}

func bootTime() Time {
	var ts unix.Timespec
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		panic("reading CLOCK_BOOTTIME: " + errno.Error())
	}
	return Time(ts.Nano())
}
