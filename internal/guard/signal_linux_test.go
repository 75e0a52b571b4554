package guard_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (s *site) awaitWitness(run *job) {
	s.Helper()
	search := fmt.Sprintf(`for p in $(grep -ls '^PPid:.%d$' /proc/[0-9]*/status | cut -d/ -f3); do grep -qs witness /proc/$p/cmdline && echo $p; done`, run.Process.Pid)
	eventually(s.T, "run has a witness", func() bool {
		found, _ := s.command(search).Output()
		pid, _ := strconv.Atoi(strings.TrimSpace(string(found)))
		return pid != 0
	})
}

// A run that was stopped meets the signal and its look at the witness at once.
func TestAGroupSignalArrivesOnceWhenRunIsSlow(t *testing.T) {
	s := newSite(t, 1)
	s.write("count", countInterrupts)
	run := s.start("exec ralock run x sh count")
	run.await("counting")
	const rounds = 6
	s.awaitWitness(run)
	for i := 1; i <= rounds; i++ {
		run.signal(syscall.SIGSTOP)
		run.signalGroup(syscall.SIGINT)
		run.await(fmt.Sprint("interrupt ", i))
		time.Sleep(300 * time.Millisecond) // for the look to fall due
		run.signal(syscall.SIGCONT)
		time.Sleep(100 * time.Millisecond) // for a duplicate to show
	}
	run.signal(syscall.SIGTERM)
	run.expect(0, fmt.Sprintf("total %d\n", rounds))
}
