package sim

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
)

// connection is between a job and one process of an agent. It keeps order, and
// once it has lost something it loses all that follows.
type connection struct {
	job     *job
	host    *host
	process int
	dead    bool
	// When the last message each way arrives, for a remote job. The others share their host's.
	toAgent, toClient time.Duration

	// The agent's side.
	session *core.Session
	current *core.Claim // see atAgent
	id      uint64
	isCopy  bool
}

// atAgent returns the agent's claim for the job. One that has ended is all zero.
func (c *connection) atAgent() *core.Claim {
	if c.current == nil || c.current.ID != c.id {
		return &noClaim
	}
	return c.current
}

var noClaim core.Claim

// isUp reports whether the agent would hear what the job sent now.
func (c *connection) isUp() bool {
	return !c.dead && c.host.site != nil && c.process == c.host.process && !c.session.Closed()
}

func (j *job) connect(h *host) {
	c := &connection{job: j, host: h, process: h.process}
	c.session = core.NewSession(c, core.Client{Version: ipc.Version, Admin: true, Direct: j.machine == h && j.kind != roamer, Remote: j.kind == roamer})
	j.connection = c
	if h.site == nil {
		return
	}
	h.connections = append(h.connections, c)
	j.connected = true
	j.client.Connected(h.site.Welcome(c.session).Node, j.machine.clock())
	j.follow()
}

// send has the agent take a step, after all that the job has sent before.
func (c *connection) send(step func(*core.Site, core.Now)) {
	h, w := c.host, c.host.world
	switch {
	case c.dead || c.process != h.process:
	case c.job.kind == roamer:
		c.toAgent = max(c.toAgent, w.now+c.delay())
		h.at(c.toAgent).do = func() { step(h.site, h.now()) }
	default:
		h.do(step)
	}
}

func (c *connection) delay() time.Duration {
	w := c.host.world
	switch {
	case w.net.spikes > 0 && !w.net.spared[c.host.index] && w.oneIn(20):
		return w.upTo(w.net.spikes)
	case c.job.kind == roamer:
		return w.upTo(w.net.latency)
	}
	return w.localDelay()
}

func (c *connection) command(m ipc.Command) {
	c.send(func(s *core.Site, now core.Now) {
		s.Handle(c.session, &m, now)
		if m.Op != ipc.OpAcquire && m.Op != ipc.OpResume {
			return
		}
		if claim := c.session.Claim(m.ID); claim != nil {
			c.current, c.id = claim, claim.ID
			if c.job.connection == c { // an earlier one may be late with a request that has since been made anew
				c.job.recordOwner = claim.RecordOwner()
			}
		}
		c.host.world.judge.arrived(c, m.Op == ipc.OpResume)
	})
}

// hangUp lets the agent see the connection end.
func (c *connection) hangUp(gone bool) {
	c.send(func(s *core.Site, now core.Now) { s.Close(c.session, gone, now) })
}

// tell runs at the agent. The event reaches the client after all that the agent has sent before.
func (c *connection) tell(e ipc.Event) {
	j, w := c.job, c.host.world
	w.judge.told(c, &e)
	if e.Kind == ipc.Refused && e.ID == 0 {
		j.noticeEnd(c)
	}
	if c.dead {
		return
	}
	last := &c.host.toClients
	if j.kind == roamer {
		last = &c.toClient
	}
	*last = max(*last, w.now+c.delay())
	w.after(*last-w.now, func() {
		if j.connection == c && j.connected {
			j.client.Handle(&e, j.machine.clock())
			j.follow()
		}
	})
}

// noticeEnd soon tells a job that a connection has ended, whatever is still on its way.
func (j *job) noticeEnd(c *connection) {
	w := c.host.world
	if j.kind == tied {
		return
	}
	w.after(w.upTo(5*w.net.latency), func() {
		if j.connection == c && j.connected {
			j.disconnect()
			j.follow()
		}
	})
}

func (j *job) disconnect() {
	j.connected = false
	j.client.Disconnected("the connection ended", j.machine.clock())
}

// dialSoon looks for an agent, as the real client does.
func (j *job) dialSoon() {
	w := j.host.world
	if j.dialing {
		return
	}
	j.dialing = true
	w.after(20*time.Millisecond+w.upTo(80*time.Millisecond), func() {
		j.dialing = false
		if !j.needsAgent() || j.connected && !j.client.Restless() {
			return
		}
		hosts := j.reachable()
		if fit := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return !h.site.Fit() }); len(fit) > 0 || j.connected {
			hosts = fit
		}
		if len(hosts) > 0 {
			j.moveTo(pick(w, hosts...))
		} else if j.kind == roamer || !j.host.retired {
			j.dialSoon()
		}
	})
}

func (j *job) reachable() (hosts []*host) {
	for _, h := range j.host.world.hosts {
		if h.site != nil && !h.paused && !j.cutOff[h.index] && (j.kind == roamer || h == j.host) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// moveTo leaves the job's connection, if it has one, for a new one.
func (j *job) moveTo(h *host) {
	h.world.tracef("%v connects to %v", j, h)
	if j.connected {
		j.command(ipc.Command{Op: ipc.OpDetach})
		j.hangUp(true) // as a socket that is closed
		j.disconnect()
	}
	j.moves++
	h.world.judge.moves++
	j.connect(h)
}

// cutFrom keeps a job from some agents. A connection to one of them goes silent.
func (j *job) cutFrom(hosts ...*host) {
	j.host.world.tracef("%v is cut off from %v", j, hosts)
	for _, h := range hosts {
		j.cutOff[h.index] = true
	}
	j.dead = j.dead || j.cutOff[j.host.index]
}

// dropConnections is for an agent that has gone. A remote job may not hear of it.
func (h *host) dropConnections() {
	for _, c := range h.connections {
		if c.job.kind == resumer || c.job.kind == roamer && h.world.oneIn(2) {
			c.job.noticeEnd(c)
		}
	}
	h.connections = nil
}
