package guard

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/frame"
)

// Guard is the guardian's main function: it takes the job's lock, runs the
// command, and reports to the [Run] at the other end of the socket fd. Its
// error says that there is no such run.
func Guard(fd int, job Job) error {
	link, err := openLink(fd)
	if err != nil {
		return err
	}
	orders := frame.NewReader(link)
	var first begin
	if orders.Read(&first) != nil {
		return nil // run has died, and nothing was started
	}
	nameProcess("lock-guardian")
	if !first.callerSetsProcs {
		_ = os.Unsetenv(procsVariable)
	}
	job.Lock.PID, job.Lock.At = first.run, time.Now() // however long it then waits
	g := guardian{link: link, signals: receive[relayed](orders), hasTurn: first.waited > 0}
	if g.hasTurn && job.Wait > 0 { // a turn that came in time must not be missed
		job.Wait = max(job.Wait, first.waited+shortWait)
	}
	g.waiter = newWaiter(job, first.waited, link.say)
	g.group, _ = syscall.Getpgid(first.run)
	if g.group == unnamedGroup {
		catch(append(relayedSignals, syscall.SIGTSTP)...) // they are for the job, whose group this still is
	}
	if status := g.work(); status == statusRetired {
		g.tell(retired, int(g.waited().Milliseconds()))
	} else {
		g.tell(finished, status)
	}
	return nil
}

// guardian is the state of the process that holds the lock.
type guardian struct {
	waiter
	hasTurn bool // run is keeping a place for it
	group   int  // the job's process group
	link    link
	signals <-chan relayed // closed when run dies
	family  *family
	names   []string // all that the job takes
	holding holding
}

func (g *guardian) tell(kind reportKind, number int) {
	_ = g.link.send(&report{kind: kind, number: number})
}

// statusRetired is no exit status: run is to go on with the wait.
const statusRetired = -1

// work takes the lock, runs the command, and returns the exit status.
func (g *guardian) work() int {
	freeDescriptor := reserveInherited()
	var err error
	g.family, err = newFamily()
	if err != nil {
		g.say("the command was not started, because it could not be stopped: %v", err)
		return statusOSError
	}
	reserveThreads()

	if err := g.acquire(); err == errRetired {
		return statusRetired
	} else if err != nil {
		return g.refused(err)
	}
	if g.job.Verbose {
		g.say("got the lock %q after %v", g.job.Lock.Name, brief(g.waited()))
	}

	connection, err := g.shareConnection(freeDescriptor)
	if err != nil {
		g.release(client.Unused)
		g.say("the command was not started: %v", err)
		return statusUnavailable
	}

	pid, err := g.family.start(func() (int, error) { return startCommand(g.job.Command, g.environment(), g.group) })
	if err != nil {
		status, reason := explainStart(err)
		g.holding.setExitStatus(status)
		g.release(client.Unused)
		g.say("cannot run %q: %s", g.job.Command[0], reason)
		return status
	}
	detach(g.group)
	g.tell(started, pid)
	status := g.conclude(g.supervise(pid))
	// Children that stay behind would keep the connection open. This must not be
	// deferred: after a panic, it would free the lock under a running command.
	if connection != noConnection {
		_ = syscall.Shutdown(connection, syscall.SHUT_RDWR)
	}
	return status
}

const noConnection = -1

// shareConnection gives run a duplicate of the connection to the agent, and
// returns another for the command to inherit. The agent keeps the lock while
// any of them is open, whichever processes are killed.
//
// There is none to share with a remote member, or if the agent has just gone.
// The lock then outlasts the guardian by the rest of its lease.
func (g *guardian) shareConnection(freeDescriptor func()) (fd int, err error) {
	file, err := g.client.File()
	if errors.Is(err, client.ErrUnavailable) {
		return noConnection, errors.Join(g.link.send(&report{kind: granted}), g.holding.loss())
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	freeDescriptor()
	fd, err = inheritable(file)
	if err != nil {
		return 0, err
	}
	return fd, errors.Join(g.link.send(&report{kind: granted}, fd), g.holding.loss())
}

// detach puts the guardian beyond the signals that are meant for the job. It
// comes after the command's start, since the command would inherit all of it.
func detach(group int) {
	signal.Ignore(relayedSignals...)
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	// With a parent in the same session, the kernel would never count the job as
	// orphaned, and could leave it stopped for good. A group's leader may not
	// start a session, hence the step through the job's group.
	if group != unnamedGroup {
		_ = syscall.Setpgid(0, group)
	}
	_, err := syscall.Setsid()
	if err != nil {
		_ = syscall.Setpgid(0, 0)
	}
}

// conclude releases the lock once the work is over, and returns the exit status.
func (g *guardian) conclude(status int) int {
	outcome := client.Done
	if status != 0 {
		outcome = client.Failed
	}
	name := g.job.Lock.Name
	if g.holding.loss() == nil {
		g.holding.setExitStatus(status)
	}
	switch err := g.release(outcome); {
	case errors.Is(err, client.ErrUnrecorded):
		g.say("%q: the command has ended with status %d, but %v; it may count as a failure", name, status, err)
	case err != nil:
		g.say("%q: %v; the command was stopped", name, err)
		return statusLost
	case status != 0 && g.job.Lock.HoldOnFailure:
		g.say("the command failed, so the lock %q stays held; `ralock break` frees it", name)
	}
	return status
}

// release waits for the agent, so that the caller's next command finds the lock
// free. It returns an error if the lock was lost first, or the outcome is unrecorded.
func (g *guardian) release(outcome client.Outcome) error {
	patience := 2 * time.Second
	err := g.holding.finish(outcome)
	if err != nil {
		patience = 250 * time.Millisecond // the agent may be frozen
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = g.client.Sync(ctx)
	return err
}

// environment returns the command's environment.
func (g *guardian) environment() []string {
	_ = os.Setenv("RALOCK_LOCK", g.job.Lock.Name)
	_ = os.Setenv(heldVariable, os.Getenv(heldVariable)+g.heldLines())
	// An outer run's are for another lock.
	_ = os.Unsetenv("RALOCK_TOKEN")
	_ = os.Unsetenv("RALOCK_SLOT")
	if token := g.holding.main.Token(); token != 0 {
		_ = os.Setenv("RALOCK_TOKEN", strconv.FormatUint(token, 10))
	}
	if slot, ok := g.holding.main.Slot(); ok {
		_ = os.Setenv("RALOCK_SLOT", strconv.Itoa(slot))
	}
	return os.Environ()
}

// brief rounds d for a person to read.
func brief(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(100 * time.Microsecond)
	case d < time.Minute:
		return d.Round(10 * time.Millisecond)
	}
	return d.Round(time.Second)
}
