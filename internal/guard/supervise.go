package guard

import (
	"syscall"
	"time"
)

const (
	// grace is the time between SIGTERM and SIGKILL, unless the lease allows less.
	grace = time.Second
	// lingering is how long children may outlive the command without a notice.
	lingering = 200 * time.Millisecond
)

// supervise returns the exit status once the work under the lock is over.
func (g *guardian) supervise(pid, group int) (status int) {
	exited, gone := g.family.watch(pid)
	running := true
	var last relayed
	var overdue, lingered <-chan time.Time
	if g.job.HoldAtMost > 0 {
		overdue = time.After(g.job.HoldAtMost)
	}
	lost := g.lock.Context().Done()
	var over <-chan struct{} // gone, once the command's status is in

	for {
		select {
		case <-over:
			return status
		case how := <-exited:
			running, over, status = false, gone, how.ExitStatus()
			if how.Signaled() {
				status = signalStatus(how.Signal())
				if how.Signal() == syscall.SIGINT {
					g.tell(interrupted, 0)
				}
			}
			if g.job.Close && !g.killedWithRun(how) {
				return status
			}
			// A shell that dies of a signal leaves its current command running.
			if last.signal != 0 && !last.toGroup && status == signalStatus(last.signal) {
				g.family.signal(last.signal)
			}
			lingered = time.After(lingering)
		case <-lingered:
			g.say("the command has exited, but the lock %q stays held for what it left running: %s; --close releases it at once",
				g.job.Lock.Name, g.family.describe())

		case m, alive := <-g.signals:
			switch last = m; {
			case !alive:
				g.stop(gone)
				return signalStatus(syscall.SIGKILL)
			case running:
				if current, _ := syscall.Getpgid(pid); !m.toGroup || current != group {
					g.family.track() // its children may be orphans next
					_ = syscall.Kill(pid, m.signal)
				}
			case m.signal == syscall.SIGINT: // shells make background jobs ignore it
				g.family.signal(syscall.SIGTERM)
			default:
				g.family.signal(m.signal)
			}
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

// stop ends the command and its descendants, and returns when they are gone,
// however long that takes: the agent keeps the lock for as long as it can.
func (g *guardian) stop(gone <-chan struct{}) {
	began := time.Now()
	g.family.signal(syscall.SIGTERM, syscall.SIGCONT)
	// Killing takes a search like that one, and dying takes time too.
	margin := 2*time.Since(began) + min(100*time.Millisecond, g.lock.Deadline().Sub(began)/4)

	var graceOver <-chan time.Time
	if g.lock.Context().Err() == nil {
		graceOver = time.After(grace - time.Since(began))
	}
	for waiting := true; waiting; {
		left := time.Until(g.lock.Deadline()) - margin // it moves on while the lock is held
		select {
		case <-gone:
			return
		case <-graceOver:
			waiting = false
		case <-time.After(min(left, 50*time.Millisecond)): // a loss brings the deadline forward
			waiting = left > 0
		}
	}
	stuck := time.AfterFunc(time.Second, func() {
		g.say("cannot kill %s; waiting for it to exit", g.family.describe())
	})
	defer stuck.Stop()
	g.family.kill(gone)
}
