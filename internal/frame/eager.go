package frame

import (
	"io"
	"time"
)

const (
	// glance is less than it costs to sleep and be woken.
	glance = 10 * time.Microsecond
	// mostSkips bounds the reads that go without a glance after one in vain.
	mostSkips = 63
)

// Eager returns a reader of s that keeps looking for a moment before it sleeps,
// for as long as that tends to find something.
func Eager(s *Socket) io.Reader { return &eager{socket: s} }

type eager struct {
	socket        *Socket
	skips, toSkip int
}

func (e *eager) Read(p []byte) (int, error) {
	if e.toSkip > 0 {
		e.toSkip--
		return e.socket.Read(p)
	}
	for began := time.Now(); time.Since(began) < glance; {
		if n, err := e.socket.read(p, false); n > 0 || err != nil {
			e.skips = 0
			return n, err
		}
	}
	e.skips = min(2*e.skips+1, mostSkips)
	e.toSkip = e.skips
	return e.socket.Read(p)
}
