package cli

import (
	"bytes"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"

	"github.com/ralock/ralock/config"
)

// newLogger returns the agent's log, and a function that writes out what is
// left of it. If w stalls, lines are dropped: waiting would cost the lease.
func newLogger(w io.Writer, level zerolog.Level, format config.LogFormat) (logger zerolog.Logger, flush func()) {
	file, isFile := w.(*os.File)
	terminal := isFile && isatty.IsTerminal(file.Fd())
	if format == config.LogConsole || format == config.LogAuto && terminal {
		w = zerolog.ConsoleWriter{Out: w, NoColor: !terminal, TimeFormat: "15:04:05.000"}
	}
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	direct := zerolog.New(w).Level(level).With().Timestamp().Logger()

	queue, flushed := &logQueue{lines: make(chan []byte, 4096)}, make(chan struct{})
	reportDropped := func() {
		if lines := queue.dropped.Swap(0); lines > 0 {
			direct.Warn().Int64("lines", lines).Msg("dropped log lines, because the log's reader is too slow")
		}
	}
	go func() {
		defer close(flushed)
		written := 0
		for line := <-queue.lines; line != nil; line = <-queue.lines {
			_, _ = w.Write(line)
			written++
			// Not after every line, which would take half of what a slow reader can read.
			if len(queue.lines) == 0 || written%256 == 0 {
				reportDropped()
			}
		}
		reportDropped()
	}()
	return direct.Output(queue), func() {
		go func() { queue.lines <- nil }()
		select {
		case <-flushed:
		case <-time.After(2 * time.Second):
		}
	}
}

// logQueue takes lines without ever waiting. zerolog's diode does too, but can
// miss a wake-up, and then holds a line back until the next one comes.
type logQueue struct {
	lines   chan []byte // nil ends it
	dropped atomic.Int64
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}
