package guard

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// printer writes notices to stderr without holding up its caller: the job may
// have filled the pipe, or the terminal may be paused.
type printer struct {
	lines chan string
	done  chan struct{}
}

func newPrinter() printer {
	p := printer{lines: make(chan string, 32), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for line := range p.lines {
			signal.Ignore(syscall.SIGPIPE) // a closed stderr must not cost the job
			fmt.Fprintln(os.Stderr, "ralock:", line)
		}
	}()
	return p
}

func (p printer) say(format string, args ...any) {
	select {
	case p.lines <- fmt.Sprintf(format, args...):
	default:
	}
}

// close waits for the notices to be written, but not for ever: whoever is to
// read them may be waiting for the exit first.
func (p printer) close() {
	close(p.lines)
	select {
	case <-p.done:
	case <-time.After(2 * time.Second):
	}
}
