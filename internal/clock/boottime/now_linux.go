package boottime

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ralock/ralock/internal/clock"
)

var (
	system  = cache{readBoot: readBoot, readGo: readGo}
	started = time.Now()
)

// Now counts the time that the machine spends suspended, which Go's monotonic
// clock leaves out: a lease runs out during a suspend like at any other time.
func Now() clock.Time { return system.now() }

// NowAndWall adds the wall clock, as the time since 1970, which Now has to read anyway.
func NowAndWall() (clock.Time, time.Duration) {
	clocks := system.readGo()
	return system.nowAfter(clocks), clocks.wall
}

// cache saves most of the system calls for CLOCK_BOOTTIME, which doubles the
// rate at which an embedded node locks one name. It carries a reading forward for
// a millisecond, as long as the wall clock, which does count a suspend, agrees
// that no more has passed.
type cache struct {
	readBoot func() clock.Time
	readGo   func() goClocks
	latest   atomic.Pointer[reading]
}

// goClocks is the two clocks that Go reads without a system call.
type goClocks struct{ monotonic, wall time.Duration }

// reading is CLOCK_BOOTTIME, and Go's clocks just after it.
type reading struct {
	boot clock.Time
	at   goClocks
}

func (c *cache) now() clock.Time { return c.nowAfter(c.readGo()) }

func (c *cache) nowAfter(before goClocks) clock.Time {
	const (
		reuse     = time.Millisecond
		precision = 10 * time.Microsecond
	)
	if r := c.latest.Load(); r != nil && within(r.at, before, reuse) {
		return r.boot.Add(before.monotonic - r.at.monotonic)
	}
	r := &reading{c.readBoot(), c.readGo()}
	if within(before, r.at, precision) { // nothing came between the readings
		c.latest.Store(r)
	}
	return r.boot
}

// within reports whether both clocks put b after a by less than limit.
func within(a, b goClocks, limit time.Duration) bool {
	monotonic, wall := b.monotonic-a.monotonic, b.wall-a.wall
	return 0 <= min(monotonic, wall) && max(monotonic, wall) < limit
}

func readGo() goClocks {
	now := time.Now()
	return goClocks{monotonic: now.Sub(started), wall: time.Duration(now.UnixNano())}
}

func readBoot() clock.Time {
	var ts unix.Timespec
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		panic("reading CLOCK_BOOTTIME: " + errno.Error())
	}
	return clock.Time(ts.Nano())
}
