package sim

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/membership"
)

// Clock rates in thousandths. The fastest is just under 1.1 times the slowest.
const (
	slowClock = 954
	fastClock = 1049
)

// host is a machine: a clock, a disk, and an agent unless it is off.
type host struct {
	world *World
	index int

	rate     int64
	wallSkew time.Duration
	disk     membership.State
	records  ledger.Copy   // on that disk
	diskTime time.Duration // the longest that a write takes
	diskFull bool

	site                 *core.Site
	process              int
	saving, savingLedger bool
	tickAt               time.Duration
	paused               bool
	backlog              []*event
	restarting           bool
	downtime             time.Duration // of that restart
	retired              bool          // it left, and will not start again

	connections []*connection
	toClients   time.Duration // when the last message to its clients arrives
	toAgent     time.Duration // and the last from them
}

func (w *World) addHost() *host {
	h := &host{world: w, index: len(w.hosts), rate: 1000, diskTime: 3 * time.Millisecond}
	h.disk = membership.State{ID: membership.ID(h.index + 1), Name: fmt.Sprintf("%c", 'A'+h.index)}
	if h.index < len(w.config.Rates) {
		h.rate = w.config.Rates[h.index]
	}
	w.hosts = append(w.hosts, h)
	return h
}

func (h *host) String() string { return h.disk.Name }

// byID returns the host of a member. A wiped disk adds maxHosts to the id.
func (w *World) byID(id membership.ID) *host {
	if h := w.hosts[(id-1)%maxHosts]; h.disk.ID == id {
		return h
	}
	return nil
}

// clock returns the host's reading; each host's starts somewhere else.
func (h *host) clock() clock.Time {
	return h.origin() + clock.Time(int64(h.world.now)*h.rate/1000)
}

func (h *host) origin() clock.Time { return clock.Time(h.index+1) * clock.Time(time.Hour) }

// when returns the true time at which the host's clock reaches t.
func (h *host) when(t clock.Time) time.Duration {
	return max(h.world.now, time.Duration((int64(t-h.origin())*1000+h.rate-1)/h.rate))
}

func (h *host) now() core.Now {
	return core.Now{Lease: h.clock(), Micros: uint64(max(0, (h.world.now + h.wallSkew).Microseconds()))}
}

func (h *host) start() {
	if h.site != nil || h.retired {
		return
	}
	w := h.world
	w.tracef("%v starts", h)
	h.disk.Starts++
	h.process++
	h.saving, h.paused, h.restarting, h.backlog, h.tickAt = false, false, false, nil, -1
	h.savingLedger = false
	members := membership.New(h.disk, h.disk.Name, w.rand.Uint32(), h.clock())
	h.site = core.New(members, ledger.New(h.disk.ID, h.records, h.clock()), w.config.MaxCounter, h.now())
	h.flush()
	w.topologyChanged()
}

// crash kills the agent. Its clients work on, until they have resumed or their leases end.
func (h *host) crash() {
	if h.site == nil {
		return
	}
	w := h.world
	w.tracef("%v goes off", h)
	h.site = nil
	w.judge.agentGone(h)
	h.dropConnections()
	for _, other := range w.hosts {
		w.disconnect(h, other)
	}
	w.topologyChanged()
}

// wipe gives a host that is off a new disk, and so a new identity.
func (h *host) wipe() {
	h.world.tracef("%v is wiped", h)
	h.disk = membership.State{ID: h.disk.ID + maxHosts, Name: h.disk.Name}
	h.records = ledger.Copy{}
}

func (h *host) pause() {
	h.world.tracef("%v pauses", h)
	h.paused = true
	h.world.topologyChanged()
}

func (h *host) resume() {
	if !h.paused {
		return
	}
	h.world.tracef("%v resumes", h)
	backlog := h.backlog
	h.paused, h.backlog = false, nil
	for _, e := range backlog {
		h.world.dispatch(e)
	}
	h.world.topologyChanged()
}

// at schedules an event for the agent that is running now.
func (h *host) at(t time.Duration) *event {
	e := h.world.events.push(t)
	e.host, e.process = h, h.process
	return e
}

// do has the agent, if there is one, take a step soon.
func (h *host) do(step func(*core.Site, core.Now)) {
	h.toAgent = max(h.toAgent, h.world.now+h.world.localDelay())
	h.at(h.toAgent).do = func() { step(h.site, h.now()) }
}

func (h *host) update(change func(*membership.Machine, clock.Time)) {
	h.do(func(s *core.Site, now core.Now) { s.Update(now, change) })
}

func (h *host) handle(e *event) {
	switch w := h.world; {
	case e.do != nil:
		e.do()
	case e.from == nil:
		if h.tickAt > w.now { // an earlier tick took this one's place
			return
		}
		h.tickAt = -1
		h.site.Tick(h.now())
	case !w.arrives(e):
		return
	case e.ledger != nil:
		h.site.ReceiveLedger(e.lock.Peer, e.ledger, h.now())
	case e.isLock:
		h.site.Receive(&e.lock, h.now())
		if !e.repeated { // a coordinator ignores such a request, as if it had been lost
			w.judge.delivered(e.from, h, &e.lock)
		}
	default:
		h.site.ReceiveMember(e.lock.Peer, &e.member, h.now())
	}
	h.flush()
}

// flush carries out what the agent's last step asked for.
func (h *host) flush() {
	w, site := h.world, h.site
	members := site.Members
	w.judge.stepped(h)
	out := site.Take()
	for i := range out.MemberMessages {
		if w.onSend != nil {
			w.onSend(h, &out.MemberMessages[i])
		}
		w.sendMember(h, &out.MemberMessages[i])
	}
	for i := range out.LockMessages {
		w.sendLock(h, &out.LockMessages[i])
	}
	for _, m := range out.LedgerMessages {
		w.sendLedger(h, m)
	}
	for _, e := range out.Events {
		e.Session.Owner.(*connection).tell(e.Event)
	}
	if out.Save && !h.saving {
		h.save()
	}
	if out.SaveLedger && !h.savingLedger {
		h.saveLedger()
	}
	if wake := out.Wake; wake != clock.Never {
		if at := h.when(wake); h.tickAt < 0 || at < h.tickAt {
			h.tickAt = at
			h.at(at)
		}
	}
	if members.Departed() {
		if state, changed := members.Unsaved(); changed && !h.diskFull {
			h.disk = state
		}
		h.retired = members.Wish() == membership.Leave
		h.crash()
	} else if site.ReadyToRestart() && !h.restarting {
		h.restarting = true
		h.at(w.now + 50*time.Millisecond).do = func() { w.after(0, func() { h.crashFor(h.downtime) }) }
	}
}

// restart has the agent replace itself, which takes a while.
func (h *host) restart(downtime time.Duration) {
	h.world.tracef("%v is told to restart", h)
	h.downtime = downtime
	h.do((*core.Site).PrepareRestart)
}

func (h *host) crashFor(d time.Duration) {
	h.crash()
	h.world.after(d, h.start)
}
