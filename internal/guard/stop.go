package guard

import (
	"syscall"
	"time"
)

// grace is the time between SIGTERM and SIGKILL, unless the lease allows less.
const grace = time.Second

// stop ends the command and its descendants, and returns when they are gone,
// however long that takes: the agent keeps the lock for as long as it can.
func (g *guardian) stop(gone <-chan struct{}) {
	began := time.Now()
	g.family.signal(syscall.SIGTERM, syscall.SIGCONT)
	// Killing takes a search like that one, and dying takes time too.
	margin := 2*time.Since(began) + min(100*time.Millisecond, g.holding.deadline().Sub(began)/4)

	var graceOver <-chan time.Time
	if g.holding.loss() == nil {
		graceOver = time.After(grace - time.Since(began))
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
