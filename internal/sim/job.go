package sim

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lease"
)

// job is a client that takes one lock and works under it, by the real client's
// rules. It is as slow to stop as they allow: once it has lost the lock, it works
// until the last moment.
type job struct {
	host    *host // of its agent
	machine *host // whose clock it reads
	process int
	client  *lease.Client
	claim   lease.Claim
	work    time.Duration
	tickAt  time.Duration // of the tick that is scheduled, or 0

	// The agent's side.
	session *core.Session
	current *core.Claim // see atAgent
	id      uint64

	asked   time.Duration // true time
	entered bool
	lost    bool
	done    bool
	refusal ipc.EventKind // Busy or Unavailable, if it was turned down
	broken  bool          // the test took its lock away

	record // the judge's
}

func (j *job) String() string {
	r, mode := &j.claim.Request, "X"
	if r.Shared {
		mode = "S"
	} else if r.Limit > 0 {
		mode = fmt.Sprint("K", r.Limit)
	}
	if r.Try {
		mode += "?"
	}
	return fmt.Sprintf("%v's %s of %q from %v", j.host, mode, j.names, j.asked)
}

// atAgent returns the agent's claim for the job. One that has ended is all zero.
func (j *job) atAgent() *core.Claim {
	if j.current == nil || j.current.ID != j.id {
		return &noClaim
	}
	return j.current
}

var noClaim core.Claim

// lock starts a job on a host.
func (h *host) lock(r ipc.Request, work time.Duration) *job { return h.lockFrom(h, r, work) }

// lockFrom starts a job on a machine, with a tunnel to this host's agent if that is another.
func (h *host) lockFrom(machine *host, r ipc.Request, work time.Duration) *job {
	j := &job{host: h, machine: machine, process: h.process, client: lease.New(0), work: work, asked: h.world.now, done: h.site == nil}
	j.claim.Request, j.names = r, r.Names()
	j.session = core.NewSession(j, core.Client{Version: ipc.Version, Direct: machine == h})
	if !j.done {
		j.client.Connected(ipc.Node{Version: ipc.Version}, j.machine.clock())
		j.client.Acquire(&j.claim, j.machine.clock())
		j.follow()
	}
	return j
}

// send reaches the agent that the job connected to, if it is still running.
func (j *job) send(step func(*core.Site, core.Now)) {
	if j.process == j.host.process {
		j.host.do(step)
	}
}

// command runs at the agent.
func (j *job) command(s *core.Site, m *ipc.Command, now core.Now) {
	s.Handle(j.session, m, now)
	if m.Op != ipc.OpAcquire {
		return
	}
	if c := j.session.Claim(m.ID); c != nil {
		j.current, j.id = c, c.ID
	}
	j.host.world.judge.arrived(j)
}

// tell runs at the agent. The event reaches the client after all that the agent has sent before.
func (j *job) tell(e ipc.Event) {
	h, w := j.host, j.host.world
	w.judge.told(j, &e)
	delay := w.localDelay()
	if w.net.spikes > 0 && !w.net.spared[h.index] && w.oneIn(20) {
		delay = w.upTo(w.net.spikes)
	}
	h.toClients = max(h.toClients, w.now+delay)
	w.after(h.toClients-w.now, func() {
		j.client.Handle(&e, j.machine.clock())
		j.follow()
	})
}

// follow carries out what the client's last event asked for.
func (j *job) follow() {
	w := j.host.world
	for _, m := range j.client.TakeCommands(nil) {
		j.send(func(s *core.Site, now core.Now) { j.command(s, &m, now) })
	}
	if len(j.client.TakeSettled()) > 0 && !j.done {
		j.settled()
	}
	if wake := j.client.Wake(); wake != clock.Never {
		if at := j.machine.when(wake); j.tickAt == 0 || at < j.tickAt {
			j.tickAt = at
			w.after(at-w.now, j.tick)
		}
	}
}

func (j *job) tick() {
	if j.tickAt <= j.host.world.now { // or a later one has taken its place
		j.tickAt = 0
		j.client.Tick(j.machine.clock())
		j.follow()
	}
}

func (j *job) settled() {
	w := j.host.world
	switch {
	case j.claim.State == lease.Held:
		j.entered = true
		w.judge.enter(j)
		w.after(j.work, func() { j.finish(ipc.Done) })
	case j.claim.End == ipc.Lost:
		j.lost = true
		w.judge.lost(j, j.claim.Why)
		w.after(j.machine.when(j.client.Deadline(&j.claim))-w.now, func() { j.finish(ipc.Failed) })
	default:
		j.refusal, j.done = j.claim.End, true
	}
}

// expire ends the job's patience.
func (j *job) expire() {
	j.client.Expire(&j.claim)
	j.follow()
}

// finish ends the work, or the wait.
func (j *job) finish(outcome ipc.Outcome) {
	if j.stop() {
		j.client.Release(&j.claim, outcome, j.machine.clock())
		j.follow()
	}
}

// kill ends the client's process, and with it the work.
func (j *job) kill() {
	if j.stop() {
		j.client.Disconnected("killed", j.machine.clock())
		j.send(func(s *core.Site, now core.Now) { s.Close(j.session, true, now) })
	}
}

// cutTunnel ends the connection at the agent's side only. The client is not told, and works on.
func (j *job) cutTunnel() {
	j.broken = true
	j.send(func(s *core.Site, now core.Now) { s.Close(j.session, false, now) })
}

// stop reports whether the job was still working or waiting.
func (j *job) stop() bool {
	if j.done {
		return false
	}
	j.done = true
	if j.entered {
		j.host.world.judge.exit(j)
	}
	return true
}

// breakLock is an operator's break.
func (j *job) breakLock() {
	j.broken = true
	j.host.do(func(s *core.Site, now core.Now) {
		if c := j.atAgent(); c.Holds() && j.process == j.host.process {
			s.Break(c, now)
		}
	})
}
