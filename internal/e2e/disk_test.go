package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// wantNoVote waits until every agent counts the last one's vote as missing.
func wantNoVote(agents []*agent, cause string) {
	t, bad := agents[0].t, agents[len(agents)-1]
	t.Helper()
	for _, a := range agents[:len(agents)-1] {
		// On a busy machine the agent may also be suspended for a moment, which is not what is meant.
		eventually(t, a.name+" sees the failing disk", func() bool {
			s := a.status()
			return len(s.FailingDisks) > 0 && s.Active == len(agents)
		})
		a.do("status", "--can-stop").expect(t, 1, "failing disk on "+bad.name)
		a.do("members").expect(t, 0, "disk failing")
	}
	bad.do("status", "--can-stop").expect(t, 0, cause)
	bad.logs("cannot vote")
	bad.takesLock()
}

func TestAnIdleAgentNoticesThatItCannotWrite(t *testing.T) {
	c, agents := startCluster(t, 3, longLease)
	must(t, os.Rename(agents[2].dataDir, c.path("elsewhere")))
	wantNoVote(agents, "cannot write")
	must(t, os.Rename(c.path("elsewhere"), agents[2].dataDir))
	eventually(t, "n1 can stop again", func() bool { return agents[0].status().CanStop })
}

func TestAHungDiskIsNoticedAndHangsNoStop(t *testing.T) {
	if _, err := exec.LookPath("strace"); err != nil {
		t.Skip("needs strace, to hold up fsync")
	}
	c, agents := startCluster(t, 3, longLease)
	n3 := agents[2]
	tracer := c.spawn(nil, "strace", "-f", "-o", os.DevNull, "-e", "trace=fsync", "-e", "inject=fsync:delay_enter=600s", "-p", fmt.Sprint(n3.cmd.Process.Pid))
	eventually(t, "strace starts", func() bool { return tracer.exited() || strings.Contains(tracer.output(), "attached") })
	if tracer.exited() {
		t.Skipf("needs the right to trace a process: %s", tracer.output())
	}
	wantNoVote(agents, "has not finished")
	n3.signal(syscall.SIGTERM)
	n3.logs("stopping without waiting for the disk")
	eventually(t, "n3 has stopped serving", func() bool { return n3.status().Name == "" })
	agents[0].sees("n1:active n2:active n3:down")
}

func TestASignalEndsAStartThatHangs(t *testing.T) {
	a := newCluster(t).agent("n1")
	must(t, os.Mkdir(a.dataDir, 0o700))
	must(t, syscall.Mkfifo(a.dataDir+"/state.json", 0o600)) // opening it never returns
	a.start()
	eventually(t, "the agent has locked its directory", func() bool {
		_, err := os.Stat(a.dataDir + "/lock")
		return err == nil
	})
	a.signal(syscall.SIGTERM)
	a.wait().expect(t, 1, "may be hung")
}
