package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/poll"
)

// Agent is one host's agent. Its fields may be changed between starts.
type Agent struct {
	Name, DataDir, Socket, Bind string
	KeyFile                     string   // if empty, the one in DataDir
	Wrapper                     []string // a command that execs the rest of its arguments, such as nsenter
	Env                         []string // added to [Environ]
	Log                         *os.File // if nil, each start gets a new one
	OwnSession                  bool     // as under a service manager, which can give it its own share of the cores

	*Process // of the latest start
	launcher *Launcher
}

// Agent returns an agent that has not started. It takes any port on loopback,
// and its files are named after it.
func (l *Launcher) Agent(name string) *Agent {
	return &Agent{Name: name, DataDir: l.Path(name), Socket: l.Path(name + ".sock"), Bind: "127.0.0.1:0", launcher: l}
}

// KeyFile returns where a data directory has the cluster's key.
func KeyFile(dataDir string) string { return filepath.Join(dataDir, "cluster.key") }

// Command returns a ralock command that runs on the agent's host, and uses its socket.
func (a *Agent) Command(args ...string) *exec.Cmd {
	words := slices.Concat(a.Wrapper, []string{a.launcher.Program}, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = slices.Concat(Environ(), []string{"RALOCK_SOCKET=" + a.Socket}, a.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: a.OwnSession}
	return cmd
}

// identity returns the flags that `init` and `agent` have in common.
func (a *Agent) identity() []string {
	flags := []string{"--data-dir", a.DataDir, "--name", a.Name}
	if a.KeyFile != "" {
		flags = append(flags, "--key-file", a.KeyFile)
	}
	return flags
}

// Init makes the agent the founder of a new cluster.
func (a *Agent) Init(flags ...string) error {
	cmd := a.Command(slices.Concat([]string{"init"}, a.identity(), flags)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// Start starts the agent, and does not wait for it.
func (a *Agent) Start(flags ...string) (err error) {
	cmd := a.Command(slices.Concat([]string{"agent"}, a.identity(), []string{"--bind", a.Bind, "--socket", a.Socket}, flags)...)
	if a.Log != nil {
		cmd.Stderr = a.Log
	}
	a.Process, err = a.launcher.Start(cmd)
	return err
}

// Join starts the agent with the key and the address of one that is running.
func (a *Agent) Join(ctx context.Context, sponsor *Agent, flags ...string) error {
	status, err := sponsor.Status(ctx)
	if err != nil {
		return err
	}
	a.KeyFile = KeyFile(sponsor.DataDir)
	return a.Start(append([]string{"--join", status.Address}, flags...)...)
}

// Status asks the agent how it stands.
func (a *Agent) Status(ctx context.Context) (client.Status, error) {
	return ask(ctx, a, (*client.Client).Status)
}

// Members asks the agent for the members that it knows.
func (a *Agent) Members(ctx context.Context) ([]client.Member, error) {
	return ask(ctx, a, (*client.Client).Members)
}

func ask[T any](ctx context.Context, a *Agent, question func(*client.Client, context.Context) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, poll.Patience)
	defer cancel()
	c, err := client.Dial(ctx, a.Socket)
	if err != nil {
		return answer, err
	}
	defer c.Close()
	return question(c, ctx)
}

// AwaitReady waits until the agent can grant locks.
func (a *Agent) AwaitReady(ctx context.Context) error {
	return a.Await(ctx, func(ctx context.Context) error {
		status, err := a.Status(ctx)
		if err != nil {
			return err
		}
		return checkReady(status)
	})
}

// Settle waits until the agents are ready, and are the active members of one view.
func Settle(ctx context.Context, agents ...*Agent) error {
	for _, a := range agents {
		if err := a.AwaitReady(ctx); err != nil {
			return err
		}
	}
	return poll.Until(ctx, func(ctx context.Context) error {
		var statuses []client.Status
		for _, a := range agents {
			status, err := a.Status(ctx)
			if err != nil {
				return a.Explain(err)
			}
			statuses = append(statuses, status)
		}
		return CheckSettled(len(agents), statuses...)
	})
}
