package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/poll"
)

// dirVariable makes the test binary a launcher, with that directory.
const dirVariable = "LAUNCH_TEST_DIR"

func TestMain(m *testing.M) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		m.Run()
		return
	}
	if _, err := (&Launcher{Dir: dir}).Start(family(os.Stdout)); err != nil {
		panic(err)
	}
	os.Stdout.WriteString("l")
	time.Sleep(2 * poll.Patience)
}

// family is a wrapper and its child, which keep out open for as long as either lives.
func family(out *os.File) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "sleep 120 & printf f; wait")
	cmd.Stdout = out
	return cmd
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNothingOutlivesTheLauncher(t *testing.T) {
	// expectEnd waits for so many greetings on a pipe, and after end for its last writer to go.
	expectEnd := func(t *testing.T, pipe *os.File, greetings int, end func()) {
		defer pipe.Close()
		must(t, pipe.SetReadDeadline(time.Now().Add(poll.Patience)))
		_, err := io.ReadFull(pipe, make([]byte, greetings))
		must(t, err)
		end()
		_, err = io.ReadAll(pipe)
		must(t, err)
	}
	t.Run("closed", func(t *testing.T) {
		l := ForTest(t, "")
		pipe, out, err := os.Pipe()
		must(t, err)
		_, err = l.Start(family(out))
		must(t, errors.Join(err, out.Close()))
		expectEnd(t, pipe, 1, func() { must(t, l.Close()) })
	})
	t.Run("killed", func(t *testing.T) {
		l := ForTest(t, "")
		pipe, out, err := os.Pipe()
		must(t, err)
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stdout = append(os.Environ(), dirVariable+"="+l.Dir), out
		launcher, err := l.Start(cmd)
		must(t, errors.Join(err, out.Close()))
		expectEnd(t, pipe, 2, func() { must(t, launcher.SignalGroup(syscall.SIGKILL)) })
	})
}

func TestAwaitEndsWithTheProcessAndShowsItsLog(t *testing.T) {
	p, err := ForTest(t, "").Start(exec.Command("sh", "-c", "echo $((6*7)) problems >&2; exit 3"))
	must(t, err)
	err = p.Await(t.Context(), func(context.Context) error { return errors.New("no answer") })
	for _, want := range []string{"no answer", "exit status 3", "42 problems"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}

func TestCheckSettled(t *testing.T) {
	n1 := client.Status{Name: "n1", Ready: true, Active: 2, Epoch: 5}
	must(t, CheckSettled(2, n1, n1))
	for want, statuses := range map[string][]client.Status{
		"no member answers":        nil,
		"n2 is not ready: no vote": {n1, {Name: "n2", Problem: "no vote", Active: 2, Epoch: 5}},
		"n2 sees 1 active":         {n1, {Name: "n2", Ready: true, Active: 1, Epoch: 5}},
		"n2 in 4":                  {n1, {Name: "n2", Ready: true, Active: 2, Epoch: 4}},
	} {
		if err := CheckSettled(2, statuses...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}
