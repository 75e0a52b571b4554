package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

const (
	longLease  = "30s" // no load on the machine makes it lapse
	shortLease = "2s"  // for tests that wait one out
)

// cluster is a directory of agents that share a key.
type cluster struct {
	t         *testing.T
	launcher  *launch.Launcher
	dir, key  string
	lastToken uint64
}

// newCluster also makes the test parallel.
func newCluster(t *testing.T) *cluster {
	t.Parallel()
	l := launch.ForTest(t, binary)
	c := &cluster{t: t, launcher: l, dir: l.Dir, key: l.Path("key")}
	write(t, c.key, ralock("keygen").expect(t, 0))
	return c
}

// startCluster returns n ready agents, named n1 and up. The first is the founder.
func startCluster(t *testing.T, n int, lease string) (*cluster, []*agent) {
	t.Helper()
	c := newCluster(t)
	agents := []*agent{c.agent(launch.Name(0)).found(lease).start().ready()}
	for i := 1; i < n; i++ {
		agents = append(agents, c.agent(launch.Name(i)).join(agents[0]))
	}
	settle(agents...)
	return c, agents
}

func (c *cluster) path(name string) string { return c.launcher.Path(name) }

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

// launched returns the agent as its fields now describe it.
func (a *agent) launched() *launch.Agent {
	l := a.launcher.Agent(a.name)
	l.Bind, l.DataDir, l.Socket, l.KeyFile = a.address, a.dataDir, a.socket, a.keyFile
	l.Env, l.Wrapper = a.env, a.wrapper
	if a.process != nil {
		l.Process = a.Process
	}
	return l
}

func (a *agent) found(lease string) *agent {
	a.t.Helper()
	must(a.t, a.launched().Init("--lease", lease))
	return a
}

func (a *agent) start(flags ...string) *agent {
	a.t.Helper()
	l := a.launched()
	must(a.t, l.Start(flags...))
	a.process = a.newProcess(l.Process)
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
	must(a.t, a.launched().AwaitReady(a.t.Context()))
	return a
}

// settle waits until the agents are the active members of one view.
func settle(agents ...*agent) {
	t := agents[0].t
	t.Helper()
	var launched []*launch.Agent
	for _, a := range agents {
		launched = append(launched, a.launched())
	}
	must(t, launch.Settle(t.Context(), launched...))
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
	*launch.Process
	test *testing.T
	cmd  *exec.Cmd
}

func (c *cluster) newProcess(p *launch.Process) *process { return &process{p, c.t, p.Cmd} }

func (c *cluster) spawn(env []string, words ...string) *process {
	c.t.Helper()
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(launch.Environ(), env...)
	p, err := c.launcher.Start(cmd)
	must(c.t, err)
	return c.newProcess(p)
}

func (p *process) output() string          { return p.Output() }
func (p *process) exited() bool            { return p.Exited() }
func (p *process) signal(s syscall.Signal) { must(p.test, p.Signal(s)) }
func (p *process) kill()                   { p.Stop(syscall.SIGKILL) }

func (p *process) wait() result {
	p.test.Helper()
	eventually(p.test, fmt.Sprint(p.cmd, " exits"), p.exited)
	return result{line: p.cmd.String(), code: p.cmd.ProcessState.ExitCode(), stderr: p.output()}
}

func (p *process) logs(phrase string) {
	p.test.Helper()
	eventually(p.test, "the log says "+phrase, func() bool { return strings.Contains(p.output(), phrase) })
}
