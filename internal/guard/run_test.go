package guard_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestCommandRunsAsIfUnwrapped(t *testing.T) {
	s := newSite(t, 1)
	s.write("plain", "echo no interpreter $1")
	for _, c := range []struct {
		status       int
		text, script string
	}{
		{0, "", `test -z "$(ralock run x true 2>&1)"`},
		{7, "", `ralock run x -c 'exit 7'`},
		{137, "", `ralock run x -c 'kill -9 $$'`},
		{0, "ABC", `echo abc | ralock run x tr a-c A-C | cat`},
		{0, "141", `{ ralock run x yes; echo $? >&2; } | head -1`},
		{0, "three", `ralock run x -c 'echo three >&3' 3>&1`},
		{0, "", `bash -c 'exec ralock run x test -S /dev/fd/10 10>&-'`},
		{0, "no interpreter needed", `ralock run x ./plain needed`},
		{0, "help", `ralock run help printenv RALOCK_LOCK`},
		{0, "", `test "$(ralock run x printenv RALOCK_TOKEN)" -lt "$(ralock run x printenv RALOCK_TOKEN)"`},
		{1, "", `ralock run x ralock run -s y printenv RALOCK_TOKEN`},
		{0, "survived", `nohup ralock run x -c 'kill -HUP $$; echo survived'`},
		{0, "got the lock", `ralock run --verbose x true`},
		{0, "", `ralock run -w 1ns x true`},
		{127, "not found", `ralock run --hold-at-least 1h --hold-on-failure x no-such-program`},
		{127, "no such file", `ralock run -n x ./no-such-program`},
		{126, "permission denied", `ralock run -n x ./a1`},
		{126, "permission denied", `touch unrunnable; PATH=$PWD:$PATH ralock run -n x unrunnable`},
		{0, "--hold-at-most TIME", `ralock run x --help`},
		{64, "unknown", `ralock run -z x true`},
		{69, "no agent", `ralock run -n -E 0 --socket none x true`},
	} {
		s.expect(c.status, c.text, c.script)
	}
}

func TestBusyAndShared(t *testing.T) {
	s := newSite(t, 1)
	s.hold("-s x")
	s.expect(0, "", `ralock run -sn x true`)
	s.expect(1, "", `ralock run -n x true`)
	s.expect(0, "", `out=$(ralock run -E0 -w 0.1 x echo ran 2>&1) && test -z "$out"`)
	waiter := s.start(`ralock run --verbose x echo ran`)
	waiter.await("held by sh (pid")
	s.write("go", "")
	waiter.expect(0, "ran")
}

func TestLimit(t *testing.T) {
	s := newSite(t, 1)
	s.hold("--limit 2 x")
	s.hold("--limit 2 x")
	s.expect(1, "", `ralock run -n --limit 2 x true`)
}

func TestHolds(t *testing.T) {
	s := newSite(t, 1)
	s.expect(0, "", `ralock run --hold-at-least 1h x true`)
	s.expect(1, "", `ralock run -n x true`)

	s.expect(0, "", `ralock run --hold-on-failure y true`)
	s.expect(3, "stays held", `ralock run -n --hold-on-failure y -c 'exit 3'`)
	s.expect(1, "", `ralock run -n y true`)

	s.expect(124, "--hold-at-most", `ralock run --hold-at-most 0.1 z -c 'trap "" TERM; sleep 100'`)
	s.expect(0, "", `ralock run -n z true`)
}

func TestLockCoversBackgroundChildren(t *testing.T) {
	s := newSite(t, 1)
	j := s.start(`exec ralock run x -c '(` + untilGo + `) & exit 3'`)
	j.await("stays held")
	s.expect(1, "", `ralock run -n x true`)
	s.write("go", "")
	j.expect(3, "")
	s.expect(0, "", `ralock run -n x true`)
}

func TestCloseLeavesADaemonThatCanLockAgain(t *testing.T) {
	s := newSite(t, 1)
	j := s.start(`ralock run -o x -c '(` + untilGo + `; ralock run x echo daemon) &'`)
	j.expect(0, "")
	s.expect(0, "", `ralock run -n x true`)
	s.write("go", "")
	j.await("daemon")
}

func TestNestedRuns(t *testing.T) {
	s := newSite(t, 2)
	s.found("other")
	s.expect(64, "nested", `ralock run x ralock run x true`)
	s.expect(64, "nested", `ralock run -o x ralock run x true`)
	s.expect(64, "nested", `ralock run x ralock run y -c 'cd /; ralock run -s x true'`)
	s.expect(64, "nested", `ralock run -s x ralock run --socket a2.sock x true`)
	s.expect(64, "nested", `ralock run --limit 1 x ralock run --limit 1 x true`)
	s.expect(9, "nested", `ralock run x ralock run -nE9 x true`)
	s.expect(0, "", `ralock run x ralock run --socket other.sock x true`)
	s.expect(0, "", `ralock run -s x ralock run -s x true`)

	reader := s.start(`ralock run -s x -c 'echo holding; ` + untilGo + `; ralock run -s x true'`)
	reader.await("holding")
	writer := s.waiter("x true")
	s.write("go", "")
	reader.expect(64, "nested")
	writer.expect(0, "")
}

func TestSignalsReachTheCommand(t *testing.T) {
	s := newSite(t, 1)
	j := s.start(`exec ralock run x -c 'trap "echo usr1" USR1; trap "exit 5" TERM; echo holding; ` + untilGo + `'`)
	j.await("holding")
	j.signal(syscall.SIGUSR1)
	j.await("usr1")
	j.signal(syscall.SIGTERM)
	j.expect(5, "")

	// The shell dies, and leaves its child to be told.
	j = s.start(`exec ralock run x -c 'sh -c "echo holding; exec sleep 100"; echo unreachable'`)
	j.await("holding")
	j.signal(syscall.SIGTERM)
	j.expect(killedBy(syscall.SIGTERM), "")
}

func TestSignalEndsAWait(t *testing.T) {
	s := newSite(t, 1)
	holder := s.hold("x")
	s.waiter("--hold-on-failure x touch ran").signal(syscall.SIGKILL)
	j := s.waiter("--hold-on-failure x touch ran")
	j.signal(syscall.SIGTERM)
	j.expect(killedBy(syscall.SIGTERM), "")
	s.write("go", "")
	holder.expect(0, "")
	s.expect(0, "", `ralock run x test ! -e ran`)
}

func TestSuspendedWaiterLetsOthersPass(t *testing.T) {
	s := newSite(t, 1)
	s.hold("x")
	suspended := s.waiter("x echo ran")
	suspended.signalGroup(syscall.SIGSTOP)
	next := s.waiter("x true")
	s.write("go", "")
	next.expect(0, "")
	if strings.Contains(suspended.output(), "ran") {
		t.Fatal("the command of a suspended job was started")
	}
	suspended.signalGroup(syscall.SIGCONT)
	suspended.expect(0, "ran")
}

func TestBoundedWaitCoversTheAgentsStart(t *testing.T) {
	s := newSite(t, 1)
	s.expect(69, "no agent", `ralock run -w 0.3 --socket late.sock x true`)
	s.expect(69, "choose a shorter", `ralock run -w 10m --socket `+strings.Repeat("s", 200)+` x true`)

	cancelled := s.start(`exec ralock run --verbose -w 10m --socket late.sock x true`)
	cancelled.await("waiting for the agent")
	cancelled.signal(syscall.SIGTERM)
	cancelled.expect(killedBy(syscall.SIGTERM), "")

	early := s.start(`ralock run --verbose -w 10m --socket late.sock x echo ran`)
	early.await("waiting for the agent")
	s.found("late")
	early.expect(0, "ran")
}

func TestSeveralNames(t *testing.T) {
	s := newSite(t, 2)
	s.expect(0, "", `before=$(ralock run y printenv RALOCK_TOKEN); both=$(ralock run --also y x printenv RALOCK_TOKEN)
		test $before -lt $both && test $both -lt "$(ralock run y printenv RALOCK_TOKEN)"`)
	s.expect(0, "", `loop() { for i in $(seq 20); do ralock run "$@" -c 'mkdir inside && rmdir inside' || exit; done; }
		loop x --also y & loop y --also x --socket a2.sock; wait $!`)
	s.expect(0, "", `long=$(printf '%01000d' 0); ralock run $(seq -f "--also ./$long%g" 64) ./$long true`)

	holder := s.hold("y --also z")
	s.expect(1, "", `ralock run -n --also z x true`)
	s.expect(0, "", `ralock run -n x true`)
	waiter := s.start(`ralock run --verbose --also z x echo ran`)
	waiter.await(`"z", held by sh`)
	s.expect(0, "", `ralock break z`)
	holder.expect(75, "lost")
	waiter.expect(0, "ran")

	s.expect(64, "nested", `ralock run --also y x ralock run y true`)
	s.expect(64, "nested", `ralock run y ralock run --also y x true`)
	s.expect(64, "nested", `long=$(printf '%01000d' 0); ralock run $long ralock run $long true`)
}

func TestSpellingsOfAPathExcludeEachOther(t *testing.T) {
	s := newSite(t, 1)
	s.expect(0, "./job", `ln -s . here; ralock run ./job printenv RALOCK_LOCK`)
	s.expect(64, "nested", `ralock run ./job ralock run "$PWD/here/job" true`)
	s.hold("-s ./job")
	s.expect(1, "", `ralock run -n "$PWD/job" true`)
	s.expect(1, "", `ralock run -n --also ./here/job x true`)
	s.expect(1, "", `cd /; ralock run -n ./job true`)
	s.expect(0, "", `ralock run -n -s ./here/job true && ralock run -n job true && test ! -e job`)
}

func TestSlots(t *testing.T) {
	s := newSite(t, 1)
	s.write("rig", `echo "slot $RALOCK_SLOT."; `+untilGo)
	var outputs []string
	for range 3 {
		j := s.start(`ralock run --limit 3 x sh rig`)
		j.await(".")
		outputs = append(outputs, strings.TrimSpace(j.output()))
	}
	slices.Sort(outputs)
	if want := []string{"slot 0.", "slot 1.", "slot 2."}; !slices.Equal(outputs, want) {
		t.Errorf("got %q, want %q", outputs, want)
	}
	s.expect(1, "", `ralock run --limit 1 y ralock run z printenv RALOCK_SLOT`)
}

func TestWatcherFollowsTheLeadersLabel(t *testing.T) {
	s := newSite(t, 1)
	watcher := s.start(`exec ralock locks --watch --json x`)
	first := s.hold("--label one:8080 x")
	watcher.await(`"one:8080"`)
	s.waiter("--label two:8080 x -c '" + untilGo + "'")
	first.signal(syscall.SIGTERM)
	watcher.await(`"two:8080"`)
}

func TestCommandGetsOnlyTheCallersGOMAXPROCS(t *testing.T) {
	s := newSite(t, 1)
	s.expect(0, "<unset>", `unset GOMAXPROCS; ralock run x -c 'echo "<${GOMAXPROCS-unset}>"'`)
	s.expect(0, "<3>", `GOMAXPROCS=3 ralock run x -c 'echo "<$GOMAXPROCS>"'`)
}
