// Package netio reads and writes the sockets of both protocols, so that a
// sender never waits for the other end.
package netio

import (
	"cmp"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// Socket is a connection with cheaper reads and writes, for one reader at a
// time. Once it has an [Outbox], its writes never wait: what the kernel has no
// room for is kept for the outbox to drain. TLS could not resume such a write.
type Socket struct {
	net.Conn
	raw    syscall.RawConn
	in     transfer
	peeked []byte
	noWait bool

	mu       sync.Mutex
	out      transfer
	outboxed bool
	unsent   []byte
}

// NewSocket takes a TCP or Unix connection of package net.
func NewSocket(conn net.Conn) *Socket {
	raw, _ := conn.(syscall.Conn).SyscallConn() // fails only for a nil connection
	s := &Socket{Conn: conn, raw: raw, in: transfer{call: receive}, out: transfer{call: send}}
	s.in.attempt, s.out.attempt = s.in.try, s.out.try
	return s
}

// transfer is one direction's system call, kept so that none allocates.
type transfer struct {
	call    func(fd int, p []byte) (int, error)
	attempt func(fd uintptr) bool
	waits   bool
	buf     []byte
	n       int
	err     error
}

// try reports false to wait until the socket is ready.
func (t *transfer) try(fd uintptr) bool {
	for {
		switch n, err := t.call(int(fd), t.buf); err {
		case syscall.EINTR:
			continue
		case syscall.EAGAIN:
			return !t.waits
		case nil:
			t.n = n
			if n == 0 {
				t.err = io.EOF // no call is made with an empty buffer
			}
		default:
			t.err = os.NewSyscallError("socket", err)
		}
		return true
	}
}

// run returns 0 and no error if the socket is not ready and it may not wait.
func (t *transfer) run(poll func(func(fd uintptr) bool) error, p []byte, wait bool) (int, error) {
	t.buf, t.waits, t.n, t.err = p, wait, 0, nil
	err := poll(t.attempt)
	t.buf = nil
	return t.n, cmp.Or(err, t.err)
}

// Peek returns the first byte, and leaves it to be read.
func (s *Socket) Peek() (byte, error) {
	first := make([]byte, 1)
	n, err := s.Read(first)
	s.peeked = first[:n]
	return first[0], err
}

// Unread puts back bytes that were read.
func (s *Socket) Unread(p []byte) { s.peeked = append(p, s.peeked...) }

// ErrWouldWait says that nothing has arrived, and the read may not wait. It is
// a temporary [net.Error], so TLS can read on after it.
const ErrWouldWait = syscall.EAGAIN

// SetReadWaits sets whether Read waits for bytes, as it does at first. Only the
// reader may call it.
func (s *Socket) SetReadWaits(wait bool) { s.noWait = !wait }

func (s *Socket) Read(p []byte) (int, error) {
	if len(s.peeked) > 0 || len(p) == 0 {
		n := copy(p, s.peeked)
		s.peeked = s.peeked[n:]
		if len(s.peeked) == 0 {
			s.peeked = nil // or an idle connection would keep their memory
		}
		return n, nil
	}
	n, err := s.in.run(s.raw.Read, p, !s.noWait)
	if n == 0 && err == nil {
		return 0, ErrWouldWait
	}
	return n, err
}

func (s *Socket) Write(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unsent) == 0 {
		n, err = s.sendLocked(p, !s.outboxed)
	}
	if err != nil {
		return n, err
	}
	s.unsent = append(s.unsent, p[n:]...)
	return len(p), nil
}

func (s *Socket) sendLocked(p []byte, wait bool) (sent int, err error) {
	for n := 1; n > 0 && sent < len(p) && err == nil; sent += n {
		n, err = s.out.run(s.raw.Write, p[sent:], wait)
	}
	return sent, err
}

func (s *Socket) stopWaiting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outboxed = true
}

// clogged reports whether there is something to drain.
func (s *Socket) clogged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unsent) > 0
}

// drain waits until the kernel has taken all that was written.
func (s *Socket) drain() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.sendLocked(s.unsent, true)
	s.unsent = nil
	return err
}

// HasEnded reports whether the other end has closed a connection, and sent nothing
// but what was put back. Only the reader may call it.
func (s *Socket) HasEnded() bool {
	next := make([]byte, 1)
	n, err := s.in.run(s.raw.Read, next, false)
	s.peeked = append(s.peeked, next[:n]...)
	return err != nil
}
