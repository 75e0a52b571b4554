package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/client"
)

const (
	longLease  = "30s" // no load on the machine makes it lapse
	shortLease = "2s"  // for tests that wait one out
)

// cluster is a directory of agents that share a key.
type cluster struct {
	t         *testing.T
	dir, key  string
	lastToken uint64
}

// newCluster also makes the test parallel.
func newCluster(t *testing.T) *cluster {
	t.Parallel()
	dir, err := os.MkdirTemp("/tmp", "ralock") // t.TempDir is too long for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	c := &cluster{t: t, dir: dir, key: filepath.Join(dir, "key")}
	write(t, c.key, ralock("keygen").expect(t, 0))
	return c
}

// startCluster returns n ready agents, named n1 and up. The first is the founder.
func startCluster(t *testing.T, n int, lease string) (*cluster, []*agent) {
	t.Helper()
	c := newCluster(t)
	agents := []*agent{c.agent("n1").found(lease).start().ready()}
	for i := 2; i <= n; i++ {
		agents = append(agents, c.agent(fmt.Sprint("n", i)).join(agents[0]))
	}
	settle(agents...)
	return c, agents
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

// agent is one host. A test may change its fields before it starts.
type agent struct {
	*cluster
	name, address, dataDir, socket, keyFile string
	env                                     []string
	wrapper                                 []string // a command that execs the agent
	*process
}

func (c *cluster) agent(name string) *agent {
	port := freePort()
	return &agent{
		cluster: c, name: name, address: "127.0.0.1:" + port,
		dataDir: c.path(port), socket: c.path(port + ".sock"), keyFile: c.key,
	}
}

func (a *agent) found(lease string) *agent {
	a.t.Helper()
	ralock("init", "--data-dir", a.dataDir, "--name", a.name, "--key-file", a.keyFile, "--lease", lease).expect(a.t, 0)
	return a
}

func (a *agent) start(flags ...string) *agent {
	a.t.Helper()
	words := slices.Concat(a.wrapper, []string{binary, "agent", "--data-dir", a.dataDir, "--name", a.name, "--bind", a.address, "--socket", a.socket}, flags)
	if a.keyFile != "" {
		words = append(words, "--key-file", a.keyFile)
	}
	a.process = a.spawn(a.env, words...)
	return a
}

func (a *agent) join(sponsor *agent) *agent { return a.start("--join", sponsor.address) }

func (a *agent) stop() {
	a.t.Helper()
	a.signal(syscall.SIGTERM)
	a.wait().expect(a.t, 0)
}

// do runs a client command against the agent.
func (a *agent) do(command string, args ...string) result {
	return ralock(append([]string{command, "--socket", a.socket}, args...)...)
}

// ask returns the zero T while the agent does not answer.
func ask[T any](a *agent, command string) (answer T) {
	_ = json.Unmarshal([]byte(a.do(command, "--json").stdout), &answer)
	return answer
}

func (a *agent) status() client.Status { return ask[client.Status](a, "status") }

func (a *agent) ready() *agent {
	a.t.Helper()
	eventually(a.t, a.name+" is ready", func() bool {
		if a.exited() {
			a.t.Fatalf("%s has stopped", a.name)
		}
		return a.do("status").code == 0
	})
	return a
}

// settle waits until the agents are the active members of one view.
func settle(agents ...*agent) {
	t := agents[0].t
	t.Helper()
	eventually(t, "the agents agree", func() bool {
		epoch := agents[0].ready().status().Epoch
		return !slices.ContainsFunc(agents, func(a *agent) bool {
			s := a.ready().status()
			return s.Epoch != epoch || s.Active != len(agents)
		})
	})
}

// sees waits until the members are as in "n1:active n2:down".
func (a *agent) sees(want string) {
	a.t.Helper()
	eventually(a.t, a.name+" sees "+want, func() bool {
		var got []string
		for _, m := range ask[[]client.Member](a, "members") {
			got = append(got, m.Name+":"+m.State)
		}
		return strings.Join(got, " ") == want
	})
}

// takesLock checks that the agent grants a lock, with a token above all that it has returned.
func (a *agent) takesLock() {
	a.t.Helper()
	a.nextToken(a.do("run", "x", "--", "printenv", "RALOCK_TOKEN").expect(a.t, 0))
}

func (c *cluster) nextToken(text string) {
	c.t.Helper()
	token, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil || token <= c.lastToken {
		c.t.Fatalf("token %q follows %d", text, c.lastToken)
	}
	c.lastToken = token
}

// hold returns a `ralock run` that has the lock, and keeps it until release is called.
func (a *agent) hold(name string) (holder *process, release func()) {
	a.t.Helper()
	flag := a.path("holding-" + name)
	holder = a.spawn(nil, binary, "run", "--socket", a.socket, name, "--",
		"sh", "-c", `echo yes >"$1"; while [ -e "$1" ]; do sleep 0.05; done`, "secret-argument", flag)
	eventually(a.t, name+" is held", func() bool { return read(flag) != "" })
	return holder, func() { must(a.t, os.Remove(flag)) }
}

// process runs in the background until it ends, or the test does.
type process struct {
	test *testing.T
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

func (c *cluster) spawn(env []string, words ...string) *process {
	c.t.Helper()
	log, err := os.CreateTemp(c.dir, "log")
	must(c.t, err)
	defer log.Close()
	p := &process{c.t, exec.Command(words[0], words[1:]...), log.Name(), make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), env...), log, log
	must(c.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reports the status
		close(p.done)
	}()
	c.t.Cleanup(func() {
		p.kill()
		if c.t.Failed() {
			output := p.output()
			c.t.Logf("%s\n%s", p.cmd, output[max(0, len(output)-3000):])
		}
	})
	return p
}

func (p *process) output() string { return read(p.log) }

func (p *process) signal(s syscall.Signal) { must(p.test, p.cmd.Process.Signal(s)) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be gone already
	<-p.done
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) wait() result {
	p.test.Helper()
	eventually(p.test, fmt.Sprint(p.cmd, " exits"), p.exited)
	return result{line: p.cmd.String(), code: p.cmd.ProcessState.ExitCode(), stderr: p.output()}
}

func (p *process) logs(phrase string) {
	p.test.Helper()
	eventually(p.test, "the log says "+phrase, func() bool { return strings.Contains(p.output(), phrase) })
}
