// Package e2e tests the ralock binary as an operator uses it: real agent
// processes on loopback, driven only through the command line.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/ralock/ralock/internal/cli" // so that a change to the binary voids cached results
)

// patience is how long anything may take on a busy machine before it counts as stuck.
const patience = time.Minute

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
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "RALOCK_") || name == "NOTIFY_SOCKET" {
			os.Unsetenv(name)
		}
	}
	// The tests mostly wait for leases, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Panic(err)
	}
	lastPort.Store(10000 + rand.Int32N(20000))
	m.Run()
}

var lastPort atomic.Int32

// freePort is below the ephemeral range, so it stays free while its agent restarts.
func freePort() string {
	for {
		port := fmt.Sprint(lastPort.Add(1))
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			l.Close()
			return port
		}
	}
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

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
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
