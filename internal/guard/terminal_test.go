package guard_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// terminal is an interactive bash on a pseudo-terminal.
type terminal struct {
	*job
	keys *os.File
}

func (s *site) terminal() terminal {
	screen, err := os.Create(filepath.Join(s.dir, "screen"))
	if err != nil {
		s.Fatal(err)
	}
	shell := s.command("HISTFILE= TERM=dumb exec bash --norc -i")
	keys, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 50, Cols: 500})
	if err != nil {
		s.Skip("no pseudo-terminal: ", err)
	}
	go func() { _, _ = io.Copy(screen, keys); screen.Close() }()
	term := terminal{&job{Cmd: shell, site: s, log: screen.Name()}, keys}
	s.Cleanup(func() {
		term.signal(syscall.SIGKILL)
		_ = shell.Wait()
		keys.Close()
		if s.Failed() {
			s.Log(term.output())
		}
	})
	return term
}

// press types keys, and waits for an answer that their echo does not contain.
func (term terminal) press(keys, answer string) {
	term.site.Helper()
	seen := len(term.output())
	if _, err := term.keys.WriteString(keys); err != nil {
		term.site.Fatal(err)
	}
	eventually(term.site.T, "the terminal shows "+answer, func() bool { return strings.Contains(term.output()[seen:], answer) })
}

func TestSuspendAndResumeAtATerminal(t *testing.T) {
	s := newSite(t, 1)
	term := s.terminal()
	term.press("ralock run x -c 'echo $$ >reader; exec sed s/^/read:/'\none\n", "read:one")
	term.press("\x1a", "Stopped")
	// The shell speaks once run has stopped. Until sed has too, it would take the next line.
	s.until(fmt.Sprintf("grep -q '^State:.T' /proc/%[1]d/status || ps -o stat= -p %[1]d | grep -q T", s.pid("reader")))
	term.press("ralock run -n x true; echo status=$?\n", "status=1")
	term.press("fg; echo status=$?\ntwo\n", "read:two")
	term.press("\x04", "status=0")
}

const countInterrupts = `n=0; trap 'n=$((n+1)); echo interrupt $n' INT; trap 'echo total $n; exit 0' TERM
	echo counting; while [ -d a1 ]; do sleep 0.01; done`

func TestCtrlCArrivesOnce(t *testing.T) {
	s := newSite(t, 1)
	s.write("count", countInterrupts)
	term := s.terminal()
	term.press("sh -c 'echo $$ >run; exec ralock run x sh count'\n", "counting")
	term.press("\x03", "interrupt 1")
	time.Sleep(300 * time.Millisecond) // for a duplicate to show
	_ = syscall.Kill(s.pid("run"), syscall.SIGINT)
	term.await("interrupt 2")
	time.Sleep(300 * time.Millisecond) // for a duplicate to show
	_ = syscall.Kill(s.pid("run"), syscall.SIGTERM)
	term.await("total 2")
}

func TestCtrlCEndsAScript(t *testing.T) {
	s := newSite(t, 1)
	s.write("loop", `for i in 1 2; do ralock run x -c "echo round $i; exec sleep 100"; done`)
	term := s.terminal()
	term.press("PS1='status=$? '; bash loop\n", "round 1")
	term.press("\x03", "status=130")

	s.hold("x")
	term.press("bash loop\n", "held by sh")
	term.press("\x03", "status=130")
}

func TestInteractiveShellUnderALock(t *testing.T) {
	s := newSite(t, 1)
	term := s.terminal()
	term.press("PS1='outer=$? '; ralock run x env PS1='inner=$? ' bash --norc -i\n", "inner=0")
	term.press("sed s/^/read:/\none\n", "read:one")
	term.press("\x03", "inner=130")
	term.press("exit 4\n", "outer=4")
}

func TestTerminalIsRestoredAfterALoss(t *testing.T) {
	s := newSite(t, 1)
	s.write("script", `before=$(stty -g)
		ralock run x env PS1='inner=$? ' bash --norc -i
		[ $? = 75 ] && [ "$(stty -g)" = "$before" ] && echo restored && sed s/^/read:/`)
	term := s.terminal()
	term.press("sh script\n", "inner=0")
	term.press("stty -echo -icanon; (exit 3)\n", "inner=3")
	s.expect(0, "", "ralock break x")
	term.await("restored")
	term.press("one\n", "read:one")
}
