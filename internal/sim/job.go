package sim

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
)

// job is a client that takes one lock and works under it. It is as slow to stop
// as the rules allow: once it has lost the lock, it works until the last moment.
type job struct {
	host    *host
	process int
	claim   core.Claim
	work    time.Duration

	asked   time.Duration // true time
	sent    clock.Time    // the same on its own clock
	lease   ipc.Lease
	entered bool
	lost    bool
	done    bool
	refusal ipc.EventKind // Busy or Unavailable, if it was turned down
	broken  bool          // the test took its lock away

	record // the judge's
}

func (j *job) String() string {
	r, mode := j.claim.Request, "X"
	if r.Shared {
		mode = "S"
	} else if r.Limit > 0 {
		mode = fmt.Sprint("K", r.Limit)
	}
	if r.Try {
		mode += "?"
	}
	return fmt.Sprintf("%v's %s of %q from %v", j.host, mode, r.Name, j.asked)
}

// lock starts a job on a host.
func (h *host) lock(r ipc.Request, work time.Duration) *job {
	j := &job{host: h, process: h.process, work: work, asked: h.world.now, sent: h.clock()}
	j.claim.Request, j.claim.Owner = r, j
	if j.done = h.site == nil; j.done {
		return j
	}
	j.send(func(s *core.Site, now core.Now) {
		h.world.judge.arrived(j)
		s.Acquire(&j.claim, now)
	})
	return j
}

// send reaches the agent that the job connected to, if it is still running.
func (j *job) send(step func(*core.Site, core.Now)) {
	if j.process == j.host.process {
		j.host.do(step)
	}
}

// reply runs at the client, after all that the agent has sent before.
func (j *job) reply(do func()) {
	h, w := j.host, j.host.world
	delay := w.localDelay()
	if w.net.spikes > 0 && !w.net.spared[h.index] && w.oneIn(20) {
		delay = w.upTo(w.net.spikes)
	}
	h.toClients = max(h.toClients, w.now+delay)
	w.after(h.toClients-w.now, do)
}

// tell runs at the agent.
func (j *job) tell(e core.Event) {
	h := j.host
	h.world.judge.told(j, e)
	switch e.Kind {
	case ipc.Granted:
		var lease ipc.Lease
		if j.claim.State == core.Held {
			lease = h.site.Lease(j.sent, h.clock())
		}
		j.reply(func() { j.renewed(lease) })
	case ipc.Lost:
		j.reply(func() { j.lose(e.Why) })
	default:
		j.reply(func() { j.refusal, j.done = e.Kind, true })
	}
}

func (j *job) renewed(lease ipc.Lease) {
	h, w := j.host, j.host.world
	if j.checkLease(); j.done || j.lost {
		return
	}
	j.lease = ipc.Lease{Renew: lease.Renew, Stop: max(j.lease.Stop, lease.Stop), Gone: max(j.lease.Gone, lease.Gone)}
	if !j.entered && h.clock() < min(lease.Renew, j.lease.Stop) {
		j.entered = true
		w.judge.enter(j)
		w.after(j.work, func() { j.finish(ipc.Done) })
		j.watch()
	}
	w.after(h.when(lease.Renew)-w.now, func() {
		if sent := h.clock(); !j.done && !j.lost {
			j.send(func(s *core.Site, now core.Now) {
				lease := s.Lease(sent, now.Lease)
				j.reply(func() { j.renewed(lease) })
			})
		}
	})
}

// watch notices the end of the lease.
func (j *job) watch() {
	if j.checkLease(); !j.done && !j.lost {
		w := j.host.world
		w.after(j.host.when(j.lease.Stop)-w.now, j.watch)
	}
}

func (j *job) checkLease() {
	if j.entered && j.host.clock() >= j.lease.Stop {
		j.lose("its lease ran out")
	}
}

func (j *job) lose(why string) {
	if j.lost || j.done {
		return
	}
	w := j.host.world
	j.lost = true
	w.judge.lost(j, why)
	w.after(j.host.when(j.lease.Gone)-w.now, func() { j.finish(ipc.Failed) })
}

// finish ends the work, or the wait.
func (j *job) finish(outcome ipc.Outcome) {
	if j.done {
		return
	}
	j.done = true
	if j.entered {
		j.host.world.judge.exit(j)
	} else {
		outcome = ipc.Unused
	}
	j.send(func(s *core.Site, now core.Now) { s.Release(&j.claim, outcome, now) })
}
