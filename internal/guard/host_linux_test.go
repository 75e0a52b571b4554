package guard_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

// require skips the test unless a script succeeds.
func (s *site) require(what, script string) {
	s.Helper()
	if out, err := s.command(script).CombinedOutput(); err != nil {
		s.Skipf("this test needs %s: %v %s", what, err, out)
	}
}

// unprivileged returns the prefix of a command that is not to run as root, who
// has no limits and sees everything. Such a command finds ralock at ./ralock.
func (s *site) unprivileged() string {
	s.expect(0, "", `cp "$(command -v ralock)" ralock && chmod 777 . a1.sock`)
	if os.Geteuid() != 0 {
		return ""
	}
	const prefix = "setpriv --reuid 65534 --regid 65534 --clear-groups "
	s.require("to drop privileges", prefix+"./ralock --version")
	return prefix
}

// nest is a script that starts itself $2 levels deep under the shell $1. All
// levels outlast SIGTERM, and hold a kernel lock on the file "alive".
const nest = `[ -e alive ] || { exec 3>alive; flock 3; }
trap "echo level $2 told" TERM
if [ "$2" -gt 0 ]; then "$1" nest "$1" $(($2 - 1)) & else echo holding; fi
while [ -d a1 ]; do sleep 0.2; done
`

// expectStopped breaks the lock of a run of nest, and checks that all levels go first.
func (s *site) expectStopped(run *job) {
	s.Helper()
	next := s.waiter("x flock -n alive echo alone")
	s.expect(0, "", "ralock break x")
	next.expect(0, "alone")
	run.expect(75, "")
}

func TestHiddenProcessesAreStopped(t *testing.T) {
	// A process is hidden from its own user if it may not read its program.
	for name, command := range map[string]string{
		"all hidden":          "./hidden nest ./hidden 5",
		"below a visible one": "sh nest ./hidden 1",
		"above a visible one": "./hidden nest sh 1",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.require("root, to mount /proc", "unshare -m mount -t proc -o hidepid=2 proc /proc")
			s.require("a kernel that lists children", "cat /proc/thread-self/children")
			s.write("nest", nest)
			s.expect(0, "", "cp /bin/sh hidden && chmod 711 hidden")
			run := s.start(fmt.Sprintf("exec unshare -m sh -c 'mount -t proc -o hidepid=2 proc /proc && exec %s./ralock run x %s'", s.unprivileged(), command))
			run.await("holding")
			s.expectStopped(run)
			if name != "all hidden" {
				run.await("level 0 told")
			}
		})
	}
}

func TestProcessesAreStoppedThroughAnOuterNamespacesProc(t *testing.T) {
	s := newSite(t, 1)
	s.require("root, for a pid namespace", "unshare -pf true")
	s.write("nest", nest)
	// The end of the namespace would kill them all, so its init outlasts the run.
	run := s.start(`exec unshare -pf --kill-child sh -c 'ralock run x sh nest sh 2; echo status $?; ` + untilGo + `'`)
	run.await("holding")
	next := s.waiter("x flock -n alive echo alone")
	s.expect(0, "", "ralock break x")
	next.expect(0, "alone")
	run.await("level 0 told")
	run.await("status 75")

	s.expect(64, "nested", "unshare -pf ralock run y ralock run y true")
}

func TestRunRefusesWhatItCouldNotStop(t *testing.T) {
	s := newSite(t, 1)
	s.require("root, for namespaces", "unshare -mpf mount -t proc -o hidepid=2 proc /proc")
	s.expect(71, "another pid namespace", "unshare -m sh -c 'mount -t proc -o hidepid=2 proc /proc && unshare -pf ralock run x touch ran'")
	s.expect(71, "mount it", "unshare -m sh -c 'mount -t tmpfs none /proc && ralock run x touch ran'")
	s.expect(0, "", "test ! -e ran")
}

func TestTerminalIsReadInAPIDNamespace(t *testing.T) {
	s := newSite(t, 1)
	s.require("root, for a pid namespace", "unshare -pf --mount-proc true")
	term := s.terminal()
	term.press("unshare -pf --mount-proc --kill-child ralock run x sed s/^/read:/; echo status=$?\none\n", "read:one")
	term.press("\x04", "status=0")
}

func TestSupervisionNeedsNoNewThreadOrDescriptor(t *testing.T) {
	for _, fault := range []string{"lock broken", "guardian killed"} {
		t.Run(fault, func(t *testing.T) {
			s := newSite(t, 1)
			s.require("prlimit", "prlimit --version")
			s.require("a kernel that lists children", "cat /proc/thread-self/children")
			s.write("nest", nest)
			user := s.unprivileged()
			run := s.start("exec " + user + "./ralock run x -c 'echo $PPID >guardian; exec sh nest sh 3'")
			run.await("holding")
			for _, pid := range []int{run.Process.Pid, s.pid("guardian")} {
				s.expect(0, "", fmt.Sprintf("%sprlimit --pid %d --nproc=0 --nofile=0", user, pid))
			}
			run.signal(syscall.SIGTERM)
			run.await("level 3 told")

			if fault == "lock broken" {
				s.expectStopped(run)
			} else {
				next := s.waiter("x flock -n alive echo alone")
				_ = syscall.Kill(s.pid("guardian"), syscall.SIGKILL)
				next.expect(0, "alone")
			}
			run.expect(75, "lost")
			if died := strings.Contains(run.output(), "guarded it died"); died != (fault == "guardian killed") {
				t.Errorf("run printed %q", run.output())
			}
		})
	}
}

func TestFullStderrHoldsNothingUp(t *testing.T) {
	s := newSite(t, 1)
	s.write("nest", strings.ReplaceAll(nest, "echo level $2 told", "touch told"))
	// The pipe is full before run starts, and --verbose gives run something to say.
	run := s.start(`mkfifo full; exec 4<>full; dd if=/dev/zero of=full oflag=nonblock bs=1 2>/dev/null
		exec ralock run --verbose x -c 'exec 2>/dev/null; echo $PPID >guardian; exec sh nest sh 1' 2>full`)
	run.await("holding")
	run.signal(syscall.SIGTERM)
	s.until("test -e told")
	next := s.waiter("x flock -n alive echo alone")
	_ = syscall.Kill(s.pid("guardian"), syscall.SIGKILL)
	next.expect(0, "alone")
	run.expect(75, "")
}
