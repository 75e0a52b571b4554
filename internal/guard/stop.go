package guard

import (
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// defaultGrace is the time between SIGTERM and SIGKILL, unless the lease allows less.
const defaultGrace = time.Second

// withTimeToKill returns the grace to ask the cluster for. The command is to get all
// of its own, and must be gone by the end of this one.
func withTimeToKill(grace time.Duration) time.Duration {
	if grace == 0 {
		return 0
	}
	return min(grace+500*time.Millisecond, ipc.MaxHold)
}

// stop ends the command and its descendants, and returns when they are gone,
// however long that takes: the agent keeps the lock for as long as it can.
func (g *guardian) stop(gone <-chan struct{}) {
	began := time.Now()
	g.family.signal(syscall.SIGTERM, syscall.SIGCONT)
	// Killing takes a search like that one, and dying takes time too.
	margin := 2*time.Since(began) + min(100*time.Millisecond, g.holding.deadline().Sub(began)/4)

	var graceOver <-chan time.Time
	if grace := g.job.Lock.Grace; grace > 0 {
		graceOver = time.After(grace)
	} else if g.holding.loss() == nil {
		graceOver = time.After(defaultGrace - time.Since(began))
	}
	for waiting := true; waiting; {
		left := time.Until(g.holding.deadline()) - margin // it moves on while the lock is held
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
