package frame

import (
	"cmp"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Direct returns conn with cheaper reads and writes, for one reader and one
// writer at a time.
//
// Go's sockets never block in the kernel, yet the runtime treats each call as
// if it might, and wakes its monitor thread to watch. For a process that sleeps
// between small messages, that costs about as much as the messages do.
func Direct(conn net.Conn) net.Conn {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return conn
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return conn
	}
	d := &direct{Conn: conn, raw: raw, in: transfer{call: unix.SYS_RECVFROM}, out: transfer{call: unix.SYS_SENDTO}}
	d.in.attempt, d.out.attempt = d.in.try, d.out.try
	return d
}

type direct struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one direction's system call, kept so that none allocates.
type transfer struct {
	call    uintptr
	attempt func(fd uintptr) bool
	buf     []byte
	n       int
	err     error
}

// try reports false to wait until the socket is ready.
func (t *transfer) try(fd uintptr) bool {
	for {
		n, _, errno := unix.RawSyscall6(t.call, fd, uintptr(unsafe.Pointer(&t.buf[0])), uintptr(len(t.buf)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
		switch errno {
		case unix.EINTR:
			continue
		case unix.EAGAIN:
			return false
		case 0:
			t.n = int(n)
		default:
			t.err = os.NewSyscallError("socket", errno)
		}
		return true
	}
}

func (d *direct) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	d.in.buf, d.in.n, d.in.err = p, 0, nil
	err := d.raw.Read(d.in.attempt)
	if err = cmp.Or(err, d.in.err); err != nil || d.in.n > 0 {
		return d.in.n, err
	}
	return 0, io.EOF
}

func (d *direct) Write(p []byte) (n int, err error) {
	for ; n < len(p) && err == nil; n += d.out.n {
		d.out.buf, d.out.n, d.out.err = p[n:], 0, nil
		err = d.raw.Write(d.out.attempt)
		err = cmp.Or(err, d.out.err)
	}
	d.out.buf = nil
	return n, err
}
