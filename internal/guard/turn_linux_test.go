package guard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// longWaiter starts a run, and returns once it is a single process in line for the lock x.
func (s *site) longWaiter(arguments string) *job {
	s.Helper()
	j := s.waiter(arguments)
	eventually(s.T, "the waiter is one process", func() bool {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", j.Process.Pid))
		if len(lists) == 0 && len(j.output()) == 0 {
			s.Skip("needs a kernel that lists children")
		}
		for _, list := range lists {
			if children, _ := os.ReadFile(list); len(children) > 0 {
				return false
			}
		}
		return true
	})
	s.awaitInLine(j)
	return j
}

func TestLongWaitersKeepTheirOrder(t *testing.T) {
	s := newSite(t, 2)
	s.hold("x")
	var waiters []*job
	for i, flags := range []string{"", "--socket a2.sock --grace 5", "--hold-on-failure -w 10m", "--socket a2.sock"} {
		waiters = append(waiters, s.longWaiter(fmt.Sprintf(`%s x -c 'printf %d >>order'`, flags, i)))
	}
	s.write("go", "")
	for _, j := range waiters {
		j.expect(0, "")
	}
	s.expect(0, "<0123>", `echo "<$(cat order)>"`)
	s.expect(0, "", `ralock run -n x true`)
	s.until(`test $(ralock history x --json | grep -o '"outcome": *"[a-z]*"' | wc -l) = 6`)
}

func TestALongWaiterForSeveralNamesKeepsItsOrder(t *testing.T) {
	s := newSite(t, 1)
	s.hold("x")
	set := s.start(`ralock run --also a x -c 'printf 0 >>order'`)
	s.until(`ralock locks x --json | grep -q '"waiters": *\[$\|"waiters":\[{'`)
	next := s.longWaiter(`x -c 'printf 1 >>order'`)
	s.write("go", "")
	set.expect(0, "")
	next.expect(0, "")
	s.expect(0, "<01>", `echo "<$(cat order)>"`)
}

func TestLongWaitEnds(t *testing.T) {
	s := newSite(t, 1)
	holder := s.hold("x")
	timed := s.start(`ralock run --verbose -w 2 -E 9 x touch ran`)
	s.longWaiter("x touch ran").signal(syscall.SIGKILL)
	j := s.longWaiter("x touch ran")
	j.signalGroup(syscall.SIGINT)
	j.expect(killedBy(syscall.SIGINT), "")
	timed.expect(9, `gave up on "x" after`)
	s.write("go", "")
	holder.expect(0, "")
	s.expect(0, "", `ralock run x test ! -e ran`)
}

func TestSuspendedLongWaiterLetsOthersPass(t *testing.T) {
	s := newSite(t, 1)
	s.hold("x")
	suspended := s.longWaiter("x echo ran")
	suspended.signalGroup(syscall.SIGSTOP)
	s.write("go", "")
	s.expect(0, "", "ralock run x true")
	if strings.Contains(suspended.output(), "ran") {
		t.Fatal("the command of a suspended job was started")
	}
	suspended.signalGroup(syscall.SIGCONT)
	suspended.expect(0, "ran")
}

func TestWatcherSeesNoTurnAsAHold(t *testing.T) {
	s := newSite(t, 1)
	s.hold("x --label first")
	s.longWaiter("x --label suspended true").signalGroup(syscall.SIGSTOP)
	watcher := s.start("exec ralock locks --watch --json x")
	watcher.await("first")
	s.write("go", "")
	s.start("exec ralock run x --label last sleep 100")
	watcher.await("last")
	if strings.Contains(watcher.output(), "suspended") {
		t.Fatalf("the watcher was shown a waiter as a holder:\n%s", watcher.output())
	}
}

func TestLongWaitOutlastsARestart(t *testing.T) {
	s := newSite(t, 1)
	s.hold("x")
	j := s.longWaiter("x echo ran")
	s.expect(0, "", "ralock restart")
	s.write("go", "")
	j.expect(0, "ran")
}

func TestCommandIsGuardedAfterALongWait(t *testing.T) {
	s := newSite(t, 1)
	s.hold("x")
	j := s.longWaiter(`x -c 'setsid sh -c "echo \$\$ >child; exec sleep 100" & wait'`)
	s.write("go", "")
	child := s.pid("child")
	j.signalGroup(syscall.SIGKILL)
	s.expect(0, "", fmt.Sprintf("ralock run x test ! -d /proc/%d", child))
}
