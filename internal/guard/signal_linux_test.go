package guard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// counting starts a run whose command counts interrupts, once run has learnt that it started.
func (s *site) counting(wrapper string) *job {
	s.Helper()
	s.write("count", countInterrupts)
	run := s.start("exec ralock run x " + wrapper + " sh count")
	run.await("counting")
	run.signal(syscall.SIGINT)
	run.await("interrupt 1")
	time.Sleep(200 * time.Millisecond) // lest the next signal make a pair with this one
	return run
}

// freeze stops run, and waits for all its threads: on a busy machine some go on for a while.
func (j *job) freeze() {
	j.signal(syscall.SIGSTOP)
	eventually(j.site.T, "run to stop", func() bool {
		statuses, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", j.Process.Pid))
		return !slices.ContainsFunc(statuses, func(name string) bool {
			status, _ := os.ReadFile(name)
			return !strings.Contains(string(status), "\nState:\tT")
		})
	})
}

// children lists the children of a process.
func children(pid int) (pids []int) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, name := range statuses {
		if status, _ := os.ReadFile(name); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			pids = append(pids, child)
		}
	}
	return pids
}

func TestSignalForRunAndThenItsGroupArrivesOnce(t *testing.T) {
	for name, wrapper := range map[string]string{"command in the group": "", "command outside it": "setsid"} {
		t.Run(name, func(t *testing.T) {
			run := newSite(t, 1).counting(wrapper)
			began := time.Now()
			run.signal(syscall.SIGINT)
			time.Sleep(10 * time.Millisecond)
			run.signalGroup(syscall.SIGINT)
			if time.Since(began) > 50*time.Millisecond {
				t.Skip("this machine is too busy to send two signals within 50 ms")
			}
			run.await("interrupt 2")
			run.signal(syscall.SIGTERM) // a duplicate would be ahead of it
			run.expect(0, "total 2\n")
		})
	}
}

func TestGroupSignalArrivesOnceWhenRunIsSlow(t *testing.T) {
	run := newSite(t, 1).counting("")
	run.freeze()
	run.signalGroup(syscall.SIGINT)
	run.await("interrupt 2")
	time.Sleep(time.Second) // longer than a witnessed signal is remembered
	run.signal(syscall.SIGCONT)
	time.Sleep(200 * time.Millisecond) // for a duplicate to show
	run.signal(syscall.SIGTERM)
	run.expect(0, "total 2\n")
}

func TestRunDiesOfTheSignalThatEndedTheJob(t *testing.T) {
	s := newSite(t, 1)
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGALRM} {
		for _, send := range []func(*job, syscall.Signal){(*job).signal, (*job).signalGroup} {
			run := s.start(`exec ralock run x -c 'ulimit -c 0; echo holding; exec sleep 100'`)
			run.await("holding")
			send(run, sig)
			run.expect(killedBy(sig), "")
		}
	}

	// As a JVM does.
	run := s.start(`exec ralock run x -c 'trap "exit 143" TERM; echo holding; ` + untilGo + `'`)
	run.await("holding")
	run.signal(syscall.SIGTERM)
	run.expect(killedBy(syscall.SIGTERM), "")

	s.expect(143, "", `exec ralock run x -c 'kill $$'`)
}

func TestCancelledScriptStops(t *testing.T) {
	s := newSite(t, 1)
	script := s.start(`exec bash -c 'for host in 1 2; do ralock run x -c "echo host $host; exec sleep 100"; done'`)
	script.await("host 1")
	script.signalGroup(syscall.SIGINT)
	script.expect(killedBy(syscall.SIGINT), "")
}

// systemd signals a unit's main process, and then every other.
func TestStoppedUnitEndsCleanly(t *testing.T) {
	s := newSite(t, 1)
	holder := s.hold("x")
	for _, unit := range []*job{s.waiter("x true"), holder} {
		others := children(unit.Process.Pid)
		for _, child := range others {
			others = append(others, children(child)...)
		}
		unit.signal(syscall.SIGTERM)
		for _, pid := range others {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
		unit.expect(killedBy(syscall.SIGTERM), "")
	}
}

// The command dies of Ctrl-C at once, as a wrapper does, while its child cleans up.
func TestInterruptArrivesOnceAtTheChildOfAWrapper(t *testing.T) {
	s := newSite(t, 1)
	s.write("child", `trap 'echo interrupted' INT; trap 'echo terminated; exit' TERM; echo working; `+untilGo+`; echo cleaned up`)
	s.write("wrapper", `sleep 100 & echo $! >background; env --default-signal=INT sh child & wait`)
	run := s.start("exec ralock run x sh wrapper")
	run.await("working")
	background := s.pid("background")
	time.Sleep(200 * time.Millisecond) // for run to learn that the command has started
	run.signalGroup(syscall.SIGINT)
	eventually(t, "the job that ignores Ctrl-C is stopped", func() bool { return syscall.Kill(background, 0) != nil })
	s.write("go", "")
	run.expect(killedBy(syscall.SIGINT), "cleaned up")
	if output := run.output(); strings.Count(output, "interrupted") != 1 {
		t.Errorf("the child said %q", output)
	}
}
