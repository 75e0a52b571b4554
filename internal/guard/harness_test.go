package guard_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/cli"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/internal/testcluster/poll"
)

// TestMain puts the test binary on $PATH as ralock, so that the tests can type
// what users type, and kill any process involved.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "ralock" {
		os.Exit(cli.Main(os.Args))
	}
	bin, err := os.MkdirTemp("", "guard")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	self, _ := os.Executable()
	if err := os.Symlink(self, filepath.Join(bin, "ralock")); err != nil {
		panic(err)
	}
	os.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	os.Setenv("SHELL", "/bin/sh")
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	_ = flag.Set("test.parallel", "8") // the tests mostly wait
	m.Run()
}

var eventually = poll.Eventually

// site is a cluster of real agents, a1 and so on, and a directory to work in.
// Commands use a1 unless they name another socket.
type site struct {
	*testing.T
	launcher *launch.Launcher
	dir      string
	lease    string
	agents   []*job
}

// newSite has a lease that outlasts the pauses of a busy machine.
func newSite(t *testing.T, agents int) *site { return newSiteWithLease(t, agents, "10s") }

func newSiteWithLease(t *testing.T, agents int, lease string) *site {
	t.Parallel()
	l, err := launch.New("ralock")
	s := &site{T: t, launcher: l, dir: l.Dir, lease: lease}
	s.must(err)
	t.Cleanup(func() { _ = l.Close() }) // a stray command may still be writing there
	founder := s.found("a1")
	for i := 2; i <= agents; i++ {
		a := l.Agent(fmt.Sprint("a", i))
		s.must(a.Join(t.Context(), founder))
		s.add(a)
	}
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) found(name string) *launch.Agent {
	a := s.launcher.Agent(name)
	s.must(a.Init("--lease", s.lease))
	s.must(a.Start())
	s.add(a)
	return a
}

// add waits for an agent that has been started.
func (s *site) add(a *launch.Agent) {
	s.agents = append(s.agents, s.newJob(a.Process))
	s.must(a.AwaitReady(s.Context()))
}

// job is a shell script or an agent, in a process group of its own.
type job struct {
	*exec.Cmd
	site *site
	log  string
	done <-chan struct{}
}

func (s *site) command(script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir = s.dir
	cmd.Env = append(launch.Environ(), "PWD="+s.dir, "RALOCK_SOCKET="+filepath.Join(s.dir, "a1.sock"))
	return cmd
}

func (s *site) start(script string) *job {
	s.Helper()
	p, err := s.launcher.Start(s.command(script))
	s.must(err)
	return s.newJob(p)
}

func (s *site) newJob(p *launch.Process) *job {
	s.Cleanup(func() {
		if s.Failed() && !p.Exited() {
			s.Logf("%s\nwas still running, having printed:\n%s", p.Cmd, p.Output())
		}
	})
	return &job{Cmd: p.Cmd, site: s, log: p.Log, done: p.Done()}
}

func (j *job) signal(sig syscall.Signal)      { _ = j.Process.Signal(sig) }
func (j *job) signalGroup(sig syscall.Signal) { _ = syscall.Kill(-j.Process.Pid, sig) }

func (j *job) output() string {
	text, _ := os.ReadFile(j.log)
	return string(text)
}

func (j *job) await(text string) {
	j.site.Helper()
	eventually(j.site.T, "the job prints "+text, func() bool { return strings.Contains(j.output(), text) })
}

// killedBy is the status of a job that died of a signal, and did not exit.
func killedBy(sig syscall.Signal) int { return -int(sig) }

// expect waits for the job's end, and checks its status and output.
func (j *job) expect(status int, text string) {
	j.site.Helper()
	select {
	case <-j.done:
	case <-time.After(poll.Patience):
		j.site.Fatalf("%s\nis still running, having printed %q", j.Args[2], j.output())
	}
	got := j.ProcessState.ExitCode()
	if how := j.ProcessState.Sys().(syscall.WaitStatus); how.Signaled() {
		got = killedBy(how.Signal())
	}
	if got != status || !strings.Contains(j.output(), text) {
		j.site.Fatalf("%s\nended with %v and %q; want %d and %q", j.Args[2], j.ProcessState, j.output(), status, text)
	}
}

func (s *site) expect(status int, text, script string) {
	s.Helper()
	s.start(script).expect(status, text)
}

func (s *site) until(script string) {
	s.Helper()
	eventually(s.T, script, func() bool { return s.command(script).Run() == nil })
}

func (s *site) write(name, text string) {
	s.Helper()
	// A shell writes it: a fork elsewhere in this process could keep it open, and so unfit to run.
	cmd := s.command("cat > " + name + " && chmod +x " + name)
	cmd.Stdin = strings.NewReader(text)
	s.must(cmd.Run())
}

// pid waits for a file to hold a process id.
func (s *site) pid(name string) (pid int) {
	s.Helper()
	eventually(s.T, name+" is written", func() bool {
		text, _ := os.ReadFile(filepath.Join(s.dir, name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	return pid
}

// untilGo is a script's way to wait for the test, or for the end of its directory.
const untilGo = `while [ -d a1 ] && [ ! -e go ]; do sleep 0.05; done`

// hold starts a run that lasts until the file "go" exists.
func (s *site) hold(arguments string) *job {
	s.Helper()
	j := s.start("exec ralock run " + arguments + " -c 'echo holding; " + untilGo + "'")
	j.await("holding")
	return j
}

// waiter starts a run, and returns once it is in line for the lock x.
func (s *site) waiter(arguments string) *job {
	s.Helper()
	j := s.start("exec ralock run " + arguments)
	s.awaitInLine(j)
	return j
}

func (s *site) awaitInLine(j *job) {
	s.Helper()
	s.until(fmt.Sprintf(`ralock locks x --json | grep -Eq '"pid": ?%d,'`, j.Process.Pid))
}
