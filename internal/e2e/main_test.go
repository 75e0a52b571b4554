// Package e2e tests the ralock binary as an operator uses it: real agent
// processes on loopback, driven only through the command line.
package e2e

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/ralock/ralock/internal/cli" // so that a change to the binary voids cached results
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/internal/testcluster/poll"
)

const patience = poll.Patience

var eventually = poll.Eventually

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ralock")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "ralock")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../..").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, out)
	}
	// The tests mostly wait for leases, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func freePort() string {
	_, port, _ := net.SplitHostPort(launch.FreeAddress())
	return port
}

// result is how a command ended.
type result struct {
	line           string
	code           int
	stdout, stderr string
}

func ralock(args ...string) result { return execute("", binary, args...) }

func execute(input, program string, args ...string) result {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = launch.Environ()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &stdout, &stderr, time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return result{strings.Join(args, " "), cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// expect checks the status, and that the output has each phrase. It returns stdout.
func (r result) expect(t *testing.T, code int, phrases ...string) string {
	t.Helper()
	if r.code != code {
		t.Fatalf("%s: status %d, want %d\n%s%s", r.line, r.code, code, r.stdout, r.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			t.Fatalf("%s: no %q in\n%s%s", r.line, phrase, r.stdout, r.stderr)
		}
	}
	return r.stdout
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns "" for a file that is not there yet.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}
