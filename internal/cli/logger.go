package cli

import (
	"bytes"
	"io"
	"os"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/logqueue"
)

// newLogger returns the agent's log, and the queue of the lines that are yet to be
// written. If w stalls, lines are dropped: waiting would cost the lease.
func newLogger(w io.Writer, level zerolog.Level, format config.LogFormat) (logger zerolog.Logger, queue *logqueue.Queue) {
	file, isFile := w.(*os.File)
	terminal := isFile && isatty.IsTerminal(file.Fd())
	if format == config.LogConsole || format == config.LogAuto && terminal {
		w = zerolog.ConsoleWriter{Out: w, NoColor: !terminal, TimeFormat: "15:04:05.000"}
	}
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	direct := zerolog.New(w).Level(level).With().Timestamp().Logger()

	queue = logqueue.Start(direct)
	return direct.Output(queuedWriter{w, queue}), queue
}

// queuedWriter takes lines without ever waiting.
type queuedWriter struct {
	out   io.Writer
	queue *logqueue.Queue
}

func (w queuedWriter) Write(line []byte) (int, error) {
	line = bytes.Clone(line)
	w.queue.Add(func() { _, _ = w.out.Write(line) })
	return len(line), nil
}
