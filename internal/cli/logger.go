package cli

import (
	"io"
	"os"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/rs/zerolog/diode"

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

	keptOpen := struct{ io.Writer }{w}
	queue := diode.NewWriter(keptOpen, 4096, 0, func(lines int) {
		direct.Warn().Int("lines", lines).Msg("dropped log lines, because the log's reader is too slow")
	})
	return direct.Output(queue), func() {
		flushed := make(chan error, 1)
		go func() { flushed <- queue.Close() }()
		select {
		case <-flushed:
		case <-time.After(2 * time.Second):
		}
	}
}
