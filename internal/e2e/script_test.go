package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/internal/testcluster/launch"
)

const clusterScript = "../../scripts/cluster.sh"

// script runs scripts/cluster.sh with the tests' binary, since building another
// can take minutes on a busy machine.
type script struct {
	*cluster
	stateDir string
	env      []string
}

// newScript wraps the binary, to record each agent and to run a line of shell before every command.
func newScript(t *testing.T, before string) *script {
	c := newCluster(t)
	wrapper := fmt.Sprintf("#!/bin/sh\n[ \"$1\" != agent ] || echo \"$$ $3\" >>%q\n%s\nexec %q \"$@\"\n", c.path("agents"), before, binary)
	write(t, c.path("wrapper"), wrapper)
	must(t, os.Chmod(c.path("wrapper"), 0o700))
	s := &script{cluster: c, stateDir: c.path("cluster")}
	s.env = []string{"RALOCK_CLUSTER_DIR=" + s.stateDir, "RALOCK_CLUSTER_BINARY=" + c.path("wrapper")}

	// The pipe closes, and the agents are stopped, even if the tests time out and run no cleanup.
	stopper := exec.Command("sh", "-c", `read -r _; exec "$0" stop`, clusterScript)
	stopper.Env = append(launch.Environ(), s.env...)
	pipe, err := stopper.StdinPipe()
	must(t, err)
	must(t, stopper.Start())
	t.Cleanup(func() {
		pipe.Close()
		must(t, stopper.Wait())
	})
	return s
}

func (s *script) run(args ...string) result {
	return execute("", "env", append([]string{s.env[0], s.env[1], clusterScript}, args...)...)
}

// expectGone waits until all the agents that were started have ended, and returns their data directories.
func (s *script) expectGone(agents int) (dataDirs []string) {
	s.t.Helper()
	for line := range strings.Lines(read(s.path("agents"))) {
		pid, dataDir, _ := strings.Cut(strings.TrimSpace(line), " ")
		eventually(s.t, "the agent of "+dataDir+" is gone", func() bool {
			return !strings.Contains(execute("", "ps", "-ww", "-o", "args=", "-p", pid).stdout, dataDir)
		})
		dataDirs = append(dataDirs, dataDir)
	}
	if len(dataDirs) != agents {
		s.t.Fatalf("%d agents were started, want %d", len(dataDirs), agents)
	}
	return dataDirs
}

func (s *script) expectNothingLeft(agents int) {
	s.t.Helper()
	for _, dataDir := range s.expectGone(agents) {
		eventually(s.t, dataDir+" is deleted", func() bool {
			_, err := os.Stat(dataDir)
			return err != nil
		})
	}
}

func TestDemo(t *testing.T) {
	s := newScript(t, "")
	s.run("demo").expect(t, 0, "went after", "12 of 12")
	s.expectNothingLeft(3)
}

func TestInterruptedDemoLeavesNothing(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			// The workers wait for as long as their agents have sockets.
			s := newScript(t, `[ "$1" != run ] || while [ -e "$RALOCK_SOCKET" ]; do sleep 0.1; done`)
			demo := s.spawn(s.env, clusterScript, "demo")
			demo.logs("A worker on each agent")
			demo.signal(signal)
			s.expectNothingLeft(3)
		})
	}
}

func TestFailedStartLeavesNoAgents(t *testing.T) {
	for _, command := range []string{"start", "demo"} {
		t.Run(command, func(t *testing.T) {
			s := newScript(t, `case $3 in */node2) exit 1 ;; esac`)
			s.run(command).expect(t, 1, "node2 is not ready")
			s.expectGone(2)
		})
	}
}

func TestClusterScript(t *testing.T) {
	s := newScript(t, "")
	s.run("status").expect(t, 1, "no cluster")
	s.run("start", "2").expect(t, 0, "node2", s.stateDir+"/node1.sock")
	s.run("start").expect(t, 1, "already running")
	s.run("add").expect(t, 0, "node3 is ready")
	s.run("leave", "node1").expect(t, 0, "node1 has left")
	s.run("kill", "node1").expect(t, 1, "node2 node3")
	s.run("add", "node1").expect(t, 0, "node1 is ready")
	s.run("kill", "node3").expect(t, 0)
	s.run("logs").expect(t, 0, "node2")
	s.run("stop").expect(t, 0)
	s.expectNothingLeft(4)
}
