package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// These tests set this version beside the released one, built from the repository's history.

const (
	releasedCommit = "69e213a" // .ci/run reads this line
	// mediumLease outlasts the pauses of a busy machine, and can still be waited out.
	mediumLease = "5s"
)

// release is the released source, with its binary and a program that uses its client package.
type release struct{ source, binary, program string }

var buildRelease = sync.OnceValues(func() (release, error) {
	dir := filepath.Join(filepath.Dir(binary), "released") // TestMain removes it
	r := release{source: dir, binary: filepath.Join(dir, "ralock"), program: filepath.Join(dir, "program", "program")}
	if err := os.CopyFS(filepath.Dir(r.program), os.DirFS("testdata/program")); err != nil {
		return r, err
	}
	for _, words := range [][]string{
		{"git", "-C", "../..", "archive", "--output", dir + ".tar", releasedCommit},
		{"tar", "-xf", dir + ".tar", "-C", dir},
		// With -trimpath the build cache serves the next run, which has another directory.
		{"go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", r.binary, "."},
		{"go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", r.program, "./program"},
	} {
		if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			return r, fmt.Errorf("%v: %w\n%s", words, err, out)
		}
	}
	return r, nil
})

// released also makes the test parallel, and gives it a cluster without agents.
func released(t *testing.T) (release, *cluster) {
	if exec.Command("git", "cat-file", "-e", releasedCommit+"^{commit}").Run() != nil {
		t.Skipf("needs git, and a clone whose history has the released commit %s", releasedCommit)
	}
	c := newCluster(t)
	r, err := buildRelease()
	must(t, err)
	return r, c
}

// startAgents returns n ready agents of the release, named n1 and up.
func (r release) startAgents(c *cluster, n int, lease string) (agents []*agent) {
	c.t.Helper()
	for i := range n {
		a := c.agent(fmt.Sprint("n", i+1))
		a.wrapper = []string{"sh", "-c", `shift; exec "$0" "$@"`, r.binary} // in place of this version's binary
		if i == 0 {
			execute("", r.binary, "init", "--data-dir", a.dataDir, "--name", a.name, "--key-file", a.keyFile, "--lease", lease).expect(c.t, 0)
			a.start()
		} else {
			a.join(agents[0])
		}
		agents = append(agents, a.ready())
	}
	settle(agents...)
	return agents
}

// startUpgraded starts this version on a stopped agent's data directory.
func (a *agent) startUpgraded() *agent {
	a.wrapper = nil
	return a.start()
}

func TestReleasedDataDirectoryOpens(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			old, c := released(t)
			agents := old.startAgents(c, 3, mediumLease)
			for _, a := range agents {
				a.takesLock()
				eventually(t, a.name+" has stored the view", func() bool { return strings.Contains(read(a.dataDir+"/state.json"), `"n3"`) })
			}
			before := agents[0].status()
			for _, a := range agents {
				a.signal(signal)
				a.wait()
			}

			// With no --join, only the directory can tell the agent of the others.
			first := agents[0].startUpgraded()
			eventually(t, "n1 waits for a majority", func() bool { return strings.Contains(first.status().Problem, "no majority") })
			if s := first.status(); s.Cluster != before.Cluster || s.Members != 3 || s.Lease != before.Lease {
				t.Fatalf("the status was %+v, and is %+v", before, s)
			}
			// Two of three are a majority only if both have kept their votes.
			second := agents[1].startUpgraded()
			first.sees("n1:active n2:active n3:down")
			first.ready().takesLock()
			second.ready().takesLock()
			agents[2].startUpgraded()
			settle(agents...)
			agents[2].takesLock()
		})
	}
}

func TestReleasedRunUsesThisAgent(t *testing.T) {
	old, c := released(t)
	a := c.agent("n1").found(longLease).start().ready()
	a.takesLock()
	c.nextToken(execute("", old.binary, "run", "--socket", a.socket, "x", "--", "printenv", "RALOCK_TOKEN").expect(t, 0))
	execute("", old.binary, "run", "--socket", a.socket, "x", "--", "sh", "-c", "exit 7").expect(t, 7)
	a.takesLock()

	holder, release := a.hold("x")
	execute("", old.binary, "run", "--socket", a.socket, "-n", "-E", "9", "x", "--", "true").expect(t, 9)
	execute("", old.binary, "locks", "--socket", a.socket).expect(t, 0, "x", "n1")
	release()
	holder.wait().expect(t, 0)
}

func TestReleasedClientPackageUsesThisAgent(t *testing.T) {
	old, c := released(t)
	a := c.agent("n1").found(mediumLease).start().ready()
	a.takesLock()
	c.nextToken(execute("", old.program, a.socket).expect(t, 0))
	a.takesLock()
}

func TestReleasedPythonExampleUsesThisAgent(t *testing.T) {
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import msgpack").Run() != nil {
		t.Skip("needs " + python + " with msgpack")
	}
	old, c := released(t)
	a := c.agent("n1").found(mediumLease).start().ready()
	a.takesLock()
	out := execute("", python, old.source+"/docs/examples/client.py", a.socket, "x").expect(t, 0, "done")
	c.nextToken(regexp.MustCompile(`\d+`).FindString(out))
	a.takesLock()
}

// A new package replaces the command at once, while the old agent runs on.
func TestCommandsUseAReleasedAgent(t *testing.T) {
	old, c := released(t)
	agents := old.startAgents(c, 3, longLease)
	agents[0].takesLock()
	agents[1].takesLock()
	agents[0].do("run", "x", "--", "sh", "-c", "exit 7").expect(t, 7)

	holder, release := agents[0].hold("deploy")
	agents[1].do("run", "-n", "-E", "9", "deploy", "--", "true").expect(t, 9)
	agents[1].do("locks").expect(t, 0, "deploy", "n1")
	release()
	holder.wait().expect(t, 0)

	canStop := func() bool { return agents[0].do("status", "--can-stop").code == 0 }
	eventually(t, "n1 can stop", canStop)
	agents[2].stop()
	agents[0].sees("n1:active n2:active n3:down")
	if canStop() {
		t.Error("n1 can stop, though n2 would be alone")
	}
}

// The two versions may refuse each other. The cluster is then as in a partition,
// whose majority changes sides with the second upgrade.
func TestUpgradeHostByHost(t *testing.T) {
	old, c := released(t)
	agents := old.startAgents(c, 3, mediumLease)
	journal := c.path("journal")
	// expectTurn waits for a new turn on a host.
	expectTurn := func(a *agent) {
		t.Helper()
		turns := func() int { return strings.Count(read(journal), a.name+" enters") }
		before := turns()
		eventually(t, a.name+" gets a turn", func() bool { return turns() > before })
	}

	var stopJobs []func()
	for _, a := range agents {
		stopJobs = append(stopJobs, a.takeTurns(old.binary, journal), a.takeTurns(binary, journal))
	}
	for _, a := range agents {
		expectTurn(a)
	}
	inMajority := []*agent{agents[2], agents[0], agents[2]} // after each upgrade
	for i, a := range agents {
		a.stop()
		a.startUpgraded()
		eventually(t, a.name+" answers", func() bool { return a.status().Name == a.name })
		expectTurn(inMajority[i])
	}
	settle(agents...)
	for _, a := range agents {
		a.sees("n1:active n2:active n3:active")
		expectTurn(a)
	}
	for _, stop := range stopJobs {
		stop()
	}
	c.checkJournal(read(journal))
}

// takeTurns runs jobs under one lock, until the function that it returns is called.
// Each writes its token to the journal as it enters and as it works.
func (a *agent) takeTurns(command, journal string) (stop func()) {
	const job = `echo "$RALOCK_TOKEN $1 enters" >>"$0"; for _ in 1 2 3; do sleep 0.03; echo "$RALOCK_TOKEN $1 works" >>"$0"; done`
	ctx, cancel := context.WithCancel(context.Background())
	var jobs sync.WaitGroup
	jobs.Go(func() {
		for ctx.Err() == nil {
			// A run may fail, since its agent may be stopped or cut off.
			if execute("", command, "run", "--socket", a.socket, "-w", "2", "x", "--", "sh", "-c", job, journal, a.name).code != 0 {
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
	stop = func() {
		cancel()
		jobs.Wait()
	}
	a.t.Cleanup(stop)
	return stop
}

// checkJournal fails if a token does not rise, or a job writes after the next has entered.
func (c *cluster) checkJournal(journal string) {
	c.t.Helper()
	holder := ""
	for line := range strings.Lines(journal) {
		token, rest, _ := strings.Cut(line, " ")
		if strings.HasSuffix(rest, "enters\n") {
			c.nextToken(token)
			holder = token
		} else if token != holder {
			c.t.Fatalf("two holders: %q came while %s had the lock", line, holder)
		}
	}
}
