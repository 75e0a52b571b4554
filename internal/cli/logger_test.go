package cli

import (
	"bufio"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/config"
)

func TestConsoleLogKeepsNamesAsText(t *testing.T) {
	r, w := io.Pipe()
	logger, queue := newLogger(w, zerolog.InfoLevel, config.LogConsole)
	defer queue.Close()
	logger.Debug().Msg("hidden")
	logger.Info().Str("lock", "a\x1b[2J").Msg("granted")
	if line, _ := bufio.NewReader(r).ReadString('\n'); !strings.HasSuffix(line, ` INF granted lock="a\x1b[2J"`+"\n") {
		t.Errorf("got %q", line)
	}
}

func TestEachLineComesOutWithoutAnotherBehindIt(t *testing.T) {
	written := make(lineChannel, 1)
	logger, queue := newLogger(written, zerolog.InfoLevel, config.LogJSON)
	defer queue.Close()
	patience := time.After(time.Minute)
	for i := range 50_000 {
		logger.Info().Send()
		for len(written) == 0 { // not asleep, so as to log again just as the writer goes to sleep
			select {
			case <-patience:
				t.Fatalf("line %d was held back", i)
			default:
				runtime.Gosched()
			}
		}
		<-written
	}
}

type lineChannel chan struct{}

func (c lineChannel) Write(line []byte) (int, error) { c <- struct{}{}; return len(line), nil }

func TestStalledLogReaderBlocksNobody(t *testing.T) {
	r, w := io.Pipe()
	logger, queue := newLogger(w, zerolog.InfoLevel, config.LogJSON)
	for range 10000 {
		logger.Info().Msg("unread")
	}
	go func() {
		queue.Close()
		w.Close()
	}()
	if text, _ := io.ReadAll(r); !strings.Contains(string(text), "dropped log lines") {
		t.Error("the loss is not reported")
	}
}

func TestASlowLogReaderGetsFewWarnings(t *testing.T) {
	r, w := io.Pipe()
	logger, queue := newLogger(w, zerolog.InfoLevel, config.LogJSON)
	defer queue.Close()
	defer r.Close()
	for range 5000 {
		logger.Info().Send()
	}
	warnings := 0
	for lines, read := bufio.NewScanner(r), 0; read < 1000 && lines.Scan(); read++ {
		warnings += strings.Count(lines.Text(), "dropped log lines")
		for range 3 {
			logger.Info().Send()
		}
	}
	if warnings == 0 || warnings > 10 {
		t.Errorf("%d of 1,000 lines were warnings", warnings)
	}
}
