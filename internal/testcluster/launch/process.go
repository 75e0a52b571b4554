package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/ralock/ralock/internal/testcluster/poll"
)

// Process runs in the background, in a process group of its own.
type Process struct {
	Cmd  *exec.Cmd // its ProcessState is set once the process has exited
	Log  string    // the path of its log
	done chan struct{}
}

// Start starts cmd. Its stderr goes to a new log, unless it is a file already,
// and so does its stdout, unless that is set.
func (l *Launcher) Start(cmd *exec.Cmd) (*Process, error) {
	log, given := cmd.Stderr.(*os.File)
	if !given {
		var err error
		log, err = os.CreateTemp(l.Dir, "log")
		if err != nil {
			return nil, err
		}
		defer log.Close()
	}
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid // a new session has a new group
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	dismiss, err := startWatchdog(cmd.Process.Pid)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	p := &Process{Cmd: cmd, Log: log.Name(), done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		close(p.done)
		dismiss()
	}()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.processes = append(l.processes, p)
	return p, nil
}

// startWatchdog starts a shell that kills a process group if this program ends
// first, as it does without any cleanup when `go test` times out. Linux's parent
// death signal would miss a wrapper's children, and one that changes user.
func startWatchdog(group int) (dismiss func(), err error) {
	shell := exec.Command("/bin/sh", "-c", `read -r _ || kill -s KILL -- "-$0"`, strconv.Itoa(group))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	dismiss = func() {
		fmt.Fprintln(pipe)
		_ = shell.Wait()
	}
	return dismiss, shell.Start()
}

// Pid returns the id of the process, which is also that of its group.
func (p *Process) Pid() int { return p.Cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal signals the process alone. It fails if the process has exited.
func (p *Process) Signal(signal syscall.Signal) error { return p.Cmd.Process.Signal(signal) }

// SignalGroup signals the process and those that it has started.
func (p *Process) SignalGroup(signal syscall.Signal) error { return syscall.Kill(-p.Pid(), signal) }

// Stop signals the process, if it still runs, and waits until it has exited.
func (p *Process) Stop(signal syscall.Signal) {
	_ = p.Signal(signal)
	<-p.done
}

// end kills the group, unless its id may be another's by now.
func (p *Process) end() {
	if !p.Exited() {
		_ = p.SignalGroup(syscall.SIGKILL)
	}
	p.Stop(syscall.SIGKILL)
}

// Output returns the log so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log)
	return string(text)
}

func (p *Process) tail() string {
	text := p.Output()
	return text[max(len(text)-3000, 0):]
}

// Explain adds the end of the log to err.
func (p *Process) Explain(err error) error {
	return fmt.Errorf("%w\nthe log of %s ends:\n%s", err, p.Cmd, p.tail())
}

// Await polls until check succeeds, and gives up early if the process exits.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	err := poll.Until(ctx, func(ctx context.Context) error {
		if p.Exited() {
			giveUp(fmt.Errorf("the process has ended (%v)", p.Cmd.ProcessState))
		}
		return check(ctx)
	})
	if err != nil {
		return p.Explain(err)
	}
	return nil
}
