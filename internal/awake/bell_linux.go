package awake

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bell makes Go look at its sockets without sleeping. The runtime looks only
// when no goroutine can run, so the poller has to wait: it waits for a
// descriptor that it has just made ready.
type bell struct {
	file *os.File
	raw  syscall.RawConn
}

func newBell() (*bell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	b := &bell{file: os.NewFile(uintptr(fd), "bell")}
	b.raw, _ = b.file.SyscallConn() // fails only for a nil file
	return b, nil
}

// ringWhile has the runtime look at its sockets after each call of more.
func (b *bell) ringWhile(more func() bool) {
	one := uint64(1) // each write is a new edge, and the count takes an age to fill
	_ = b.raw.Read(func(fd uintptr) (done bool) {
		if !more() {
			return true
		}
		_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
		return false
	})
}

func (b *bell) close() { b.file.Close() }

// yield offers the core to other processes.
func yield() { _, _, _ = syscall.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
