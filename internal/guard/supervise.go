package guard

import (
	"syscall"
	"time"
)

// lingering is how long children may outlive the command without a notice.
const lingering = 200 * time.Millisecond

// command is the job's command, once it has started.
type command struct {
	pid        int
	exitedAt   time.Time // zero while it runs
	status     int
	lastSignal relayed
}

// supervise returns the exit status once the work under the lock is over.
func (g *guardian) supervise(pid int) int {
	cmd := command{pid: pid}
	exited, gone := g.family.watch(pid)
	lost := g.holding.lost()
	var overdue, lingered <-chan time.Time
	if g.job.HoldAtMost > 0 {
		overdue = time.After(g.job.HoldAtMost)
	}
	var over <-chan struct{} // gone, once the command's status is in

	for {
		select {
		case how := <-exited:
			cmd.exitedAt, cmd.status = time.Now(), exitStatus(how)
			if g.job.Close && !g.killedWithRun(how) {
				return cmd.status
			}
			g.passOnFatalSignal(cmd)
			over, lingered = gone, time.After(lingering)
		case <-lingered:
			g.say("the command has exited, but the lock %q stays held for what it left running: %s; --close releases it at once",
				g.job.Lock.Name, g.family.describe())
		case <-over:
			return cmd.status

		case m, alive := <-g.signals:
			if !alive {
				g.stop(gone)
				return signalStatus(syscall.SIGKILL)
			}
			cmd.lastSignal = m
			g.deliver(m, cmd)
		case <-lost:
			g.stop(gone)
			return statusLost
		case <-overdue:
			g.stop(gone)
			g.say("the command was stopped: it had held the lock %q for %v (--hold-at-most)", g.job.Lock.Name, g.job.HoldAtMost)
			return statusOverdue
		}
	}
}

func exitStatus(how syscall.WaitStatus) int {
	if how.Signaled() {
		return signalStatus(how.Signal())
	}
	return how.ExitStatus()
}

// deliver sends a signal that run got to the command, or to what it left running.
func (g *guardian) deliver(m relayed, cmd command) {
	if cmd.exitedAt.IsZero() {
		g.family.track() // its children may be orphans next
		g.signalOnce(cmd.pid, m)
		return
	}
	// Ctrl-C becomes SIGTERM for background jobs, which ignore it. But the one that
	// ended the command gets here late, and must not cut short a child's clean-up.
	endedCommand := time.Since(cmd.exitedAt) < pairWindow+runLag
	for _, p := range g.family.members() {
		switch pid, ok := g.family.table.localPID(p.pid); {
		case !ok:
		case m.signal != syscall.SIGINT || endedCommand && p.interruptible:
			g.signalOnce(pid, m)
		default:
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
}

// signalOnce sends a signal to a process, unless that got it with the group.
func (g *guardian) signalOnce(pid int, m relayed) {
	if group, _ := syscall.Getpgid(pid); !m.toGroup || group != g.group {
		_ = syscall.Kill(pid, m.signal)
	}
}

// passOnFatalSignal gives the signal that the command died of to its
// descendants. A shell that dies of one leaves its current command running.
func (g *guardian) passOnFatalSignal(cmd command) {
	last := cmd.lastSignal
	if last.signal != 0 && !last.toGroup && cmd.status == signalStatus(last.signal) {
		g.family.signal(last.signal)
	}
}

// killedWithRun reports whether run has died along with the command. When
// their process group is killed, the command's death can be seen first.
func (g *guardian) killedWithRun(how syscall.WaitStatus) bool {
	if !how.Signaled() || how.Signal() != syscall.SIGKILL {
		return false
	}
	select {
	case _, alive := <-g.signals:
		return !alive
	case <-time.After(100 * time.Millisecond):
		return false
	}
}
