package guard_test

import (
	"syscall"
	"testing"
)

// stubborn is a command whose descendants ignore SIGTERM, leave the session,
// close the connection that they inherit, and keep forking. Each holds a
// kernel lock on the file "alive", which is free only when all are gone.
const stubborn = `#!/bin/bash
exec 3>alive; flock 3
for fd in /proc/$$/fd/??; do eval "exec ${fd##*/}>&-"; done
(setsid sh -c 'trap "" TERM; touch daemon; while [ -d a1 ]; do sleep 0.2 & sleep 0.05; done' &)
until [ -e daemon ]; do sleep 0.01; done
trap 'echo cleaning up' TERM
echo $PPID >guardian
while [ -d a1 ]; do sleep 0.05; done
`

func TestWorkIsGoneBeforeTheNextHolder(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(s *site, run *job)
		status int
		text   string
	}{
		"agent killed":    {func(s *site, _ *job) { s.agents[2].signal(syscall.SIGKILL) }, 75, "cleaning up"},
		"agent frozen":    {func(s *site, _ *job) { s.agents[2].signal(syscall.SIGSTOP) }, 75, "lost"},
		"lock broken":     {func(s *site, _ *job) { s.expect(0, "", "ralock break x") }, 75, "cleaning up"},
		"run killed":      {func(_ *site, run *job) { run.signal(syscall.SIGKILL) }, killedBy(syscall.SIGKILL), "cleaning up"},
		"group killed":    {func(_ *site, run *job) { run.signalGroup(syscall.SIGKILL) }, killedBy(syscall.SIGKILL), ""},
		"guardian killed": {func(s *site, _ *job) { _ = syscall.Kill(s.pid("guardian"), syscall.SIGKILL) }, 75, "lost"},
		"group frozen, agent killed": {func(s *site, run *job) {
			run.signalGroup(syscall.SIGSTOP)
			s.agents[2].signal(syscall.SIGKILL)
		}, 75, "cleaning up"},
		"guardian frozen, agent killed": {func(s *site, _ *job) {
			_ = syscall.Kill(s.pid("guardian"), syscall.SIGSTOP)
			s.agents[2].signal(syscall.SIGKILL)
		}, 75, "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiteWithLease(t, 3, "7s") // a fifth of it is the time for cleaning up
			s.write("stubborn", stubborn)
			run := s.start("exec ralock run --socket a3.sock x ./stubborn")
			s.pid("guardian")
			next := s.waiter("x flock -n alive echo alone")
			c.fault(s, run)
			next.expect(0, "alone")
			run.signal(syscall.SIGCONT)
			run.expect(c.status, c.text)
		})
	}
}

func TestLockOutlivesRunAndGuardian(t *testing.T) {
	s := newSiteWithLease(t, 1, "5s")
	run := s.start(`exec ralock run x -c 'setsid sh -c "echo $PPID >guardian; ` + untilGo + `; touch over" & wait'`)
	guardian := s.pid("guardian")
	run.freeze() // so that neither can act on the other's death
	_ = syscall.Kill(guardian, syscall.SIGKILL)
	run.signal(syscall.SIGKILL)

	s.expect(0, "Took", "ralock break x")     // nobody is left to stop the work, so it frees nothing
	s.expect(1, "", "ralock run -w 6 x true") // longer than the lease
	s.write("go", "")
	s.expect(0, "", "ralock run x test -e over")
}

func TestSuspendedJobKeepsItsLock(t *testing.T) {
	s := newSiteWithLease(t, 1, "5s")
	run := s.hold("x")
	run.signalGroup(syscall.SIGSTOP)
	s.expect(1, "", "ralock run -w 6 x true") // longer than the lease
	s.write("go", "")
	run.signalGroup(syscall.SIGCONT)
	run.expect(0, "")
}

func TestProcessThatKeepsChangingItsPIDIsKilled(t *testing.T) {
	s := newSite(t, 1)
	s.write("hop", `trap "" TERM; [ -d a1 ] && sh hop &`)
	s.expect(124, "", "ralock run --hold-at-most 0.2 x sh hop")
}

func TestRescueSparesTheCallersChildren(t *testing.T) {
	s := newSite(t, 1)
	run := s.start(`(` + untilGo + `; echo spared) & exec ralock run x -c 'echo $PPID >guardian; sleep 100'`)
	_ = syscall.Kill(s.pid("guardian"), syscall.SIGKILL)
	run.expect(75, "lost")
	s.write("go", "")
	run.await("spared")
}
