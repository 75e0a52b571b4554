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
	*connection       // the latest
	machine     *host // whose clock it reads
	kind        jobKind
	client      *lease.Client
	claim       lease.Claim
	work        time.Duration
	outcome     ipc.Outcome   // of that work
	tickAt      time.Duration // of the tick that is scheduled, or 0

	connected, dialing bool
	cutOff             [maxHosts]bool // the agents that it cannot reach
	moves              int            // how often it has connected again

	asked   time.Duration // true time
	entered bool
	lost    bool
	done    bool
	killed  bool
	refusal ipc.EventKind // the node's last word, if it did not enter
	then    func()        // called once a request about a durable hold is answered
	broken  bool          // the test took its lock away

	record // the judge's
}

// jobKind is what a job does when its connection fails.
type jobKind uint8

const (
	tied    jobKind = iota // it cannot resume, and is never told that the connection has ended
	resumer                // it connects to the same host again
	roamer                 // it is remote, and connects to any host
)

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
	switch {
	case j.claim.Op == ipc.OpExtend:
		mode = "renewal"
	case j.claim.Op == ipc.OpEnd:
		mode = "release"
	case r.IsRecorded():
		mode += fmt.Sprintf(" (at least %v, on failure %v, grace %v, period %d)", r.HoldAtLeast, r.HoldOnFailure, r.Grace, r.Period)
	}
	if r.Owner != "" {
		mode += fmt.Sprintf(" for %q (%v)", r.Owner, r.TTL)
	}
	return fmt.Sprintf("%v's %s of %q from %v", j.host, mode, j.names, j.asked)
}

// lock starts a job on a host.
func (h *host) lock(r ipc.Request, work time.Duration) *job { return h.lockFrom(h, tied, r, work) }

// lockFrom starts a job on a machine, with a tunnel to this host's agent if that is another.
func (h *host) lockFrom(machine *host, kind jobKind, r ipc.Request, work time.Duration) *job {
	return h.startJob(machine, kind, lease.Claim{Request: r}, work)
}

func (h *host) startJob(machine *host, kind jobKind, claim lease.Claim, work time.Duration) *job {
	var id uint64
	if kind != tied {
		id = h.world.rand.Uint64() | 1
	}
	j := &job{machine: machine, kind: kind, client: lease.New(id), claim: claim, work: work, asked: h.world.now, done: h.site == nil}
	j.names = claim.Request.Names()
	j.client.Acquire(&j.claim, machine.clock())
	j.connect(h)
	return j
}

// follow carries out what the client's last event asked for.
func (j *job) follow() {
	w := j.host.world
	for _, m := range j.client.TakeCommands(nil) {
		j.command(m)
	}
	if j.needsAgent() && j.kind != tied && (!j.connected || j.client.Restless()) {
		j.dialSoon()
	}
	if len(j.client.TakeSettled()) > 0 && !j.killed {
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
	case j.done: // its outcome has been recorded, or not
		w.judge.finished(j)
	case j.claim.State == lease.Held:
		j.entered = true
		w.judge.enter(j)
		w.after(j.work, func() { j.finish(j.outcome) })
	case j.claim.End == ipc.Lost && j.entered:
		j.lost = true
		w.judge.lost(j, j.claim.Why)
		w.after(j.machine.when(j.client.Deadline(&j.claim))-w.now, func() { j.finish(ipc.Failed) })
	default:
		j.refusal, j.done = j.claim.End, true
		if j.claim.End == ipc.Skipped {
			w.judge.skipped(j)
		}
		if j.then != nil {
			j.then()
		}
	}
}

// needsAgent reports whether the job's client still has something to ask.
func (j *job) needsAgent() bool { return !j.killed && (!j.done || j.claim.State == lease.Finishing) }

// expire ends the job's patience.
func (j *job) expire() {
	j.client.Expire(&j.claim)
	j.follow()
}

// finish ends the work, or the wait.
func (j *job) finish(outcome ipc.Outcome) {
	if j.stop(outcome) {
		j.client.Release(&j.claim, outcome, j.machine.clock())
		j.follow()
	}
}

// kill ends the client's process, and with it the work.
func (j *job) kill() {
	if j.stop(ipc.Failed) {
		j.client, j.connected, j.killed = lease.New(0), false, true
		j.hangUp(j.kind != roamer || j.host.world.oneIn(2))
	}
}

// cutTunnel ends the connection at the agent's side only. The client works on.
func (j *job) cutTunnel() {
	j.broken = true
	j.hangUp(false)
	j.noticeEnd(j.connection)
}

// stop reports whether the job was still working or waiting.
func (j *job) stop(outcome ipc.Outcome) bool {
	if j.done {
		return false
	}
	j.done, j.outcome = true, outcome
	if j.entered {
		j.host.world.judge.exit(j)
	}
	return true
}

// breakLock is an operator's break.
func (j *job) breakLock() {
	j.broken = true
	on := j.connection
	on.host.do(func(s *core.Site, now core.Now) {
		if c := on.atAgent(); c.Holds() && on.process == on.host.process {
			s.Break(c, now)
		}
	})
}
