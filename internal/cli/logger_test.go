package cli

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/config"
)

func TestConsoleLogKeepsNamesAsText(t *testing.T) {
	r, w := io.Pipe()
	logger, flush := newLogger(w, zerolog.InfoLevel, config.LogConsole)
	defer flush()
	logger.Debug().Msg("hidden")
	logger.Info().Str("lock", "a\x1b[2J").Msg("granted")
	if line, _ := bufio.NewReader(r).ReadString('\n'); !strings.HasSuffix(line, ` INF granted lock="a\x1b[2J"`+"\n") {
		t.Errorf("got %q", line)
	}
}

func TestStalledLogReaderBlocksNobody(t *testing.T) {
	r, w := io.Pipe()
	logger, flush := newLogger(w, zerolog.InfoLevel, config.LogJSON)
	for range 10000 {
		logger.Info().Msg("unread")
	}
	go func() {
		flush()
		w.Close()
	}()
	if text, _ := io.ReadAll(r); !strings.Contains(string(text), "dropped log lines") {
		t.Error("the loss is not reported")
	}
}
