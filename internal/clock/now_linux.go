package clock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Now counts the time that the machine spends suspended, which Go's monotonic
// clock leaves out: a lease runs out during a suspend like at any other time.
func Now() Time {
	// The raw call cannot block, so it skips the scheduler's bookkeeping.
	var ts unix.Timespec
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		panic("reading CLOCK_BOOTTIME: " + errno.Error())
	}
	return Time(ts.Nano())
}
