package sim

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
)

func (t *trial) scheduleFaults(length time.Duration) {
	if t.theme == calm {
		for range t.rand.IntN(8) {
			t.during(t.upTo(length), func() { t.reset(pick(t.World, t.hosts...), pick(t.World, t.hosts...)) })
		}
		return
	}
	if t.theme == rolling {
		t.roll(length)
		return
	}
	for range 1 + t.rand.IntN(7) {
		t.during(t.upTo(length), func() { t.fault(pick(t.World, t.hosts...)) })
	}
	// Random times seldom fall inside a vote.
	if strikes := t.rand.IntN(4); strikes > 0 {
		t.onSend = func(from *host, e *membership.Envelope) {
			if e.Kind > membership.Ack && strikes > 0 && t.now > t.config.Lease/5 && t.oneIn(12) {
				strikes--
				t.during(t.upTo(2*t.net.latency), func() { t.fault(from) })
			}
		}
	}
	switch t.theme {
	case churn:
		at := t.upTo(length)
		for range 1 + t.rand.IntN(4) {
			t.during(pick(t.World, at, t.upTo(length)), t.changeMembers)
		}
	case wiping:
		if h := pick(t.World, t.hosts...); len(t.hosts) >= 3 {
			t.during(t.upTo(length), func() {
				h.crash()
				h.wipe()
				t.during(t.span(), h.start)
			})
		}
	}
}

// roll harms one agent at a time, briefly, while the others are well.
func (t *trial) roll(length time.Duration) {
	lease := t.config.Lease
	t.judge.resumesAll = lease > time.Second // a view can take a fixed 200 ms
	for at := lease/2 + t.upTo(lease); at < length-lease/2; at += lease/2 + t.upTo(lease) {
		t.during(at, func() {
			switch h, downtime := pick(t.World, t.hosts...), t.upTo(lease/5); {
			case t.judge.newest.PredecessorsOf(h.disk.ID) >= 3: // a further process would have to wait
			case t.oneIn(2):
				h.crashFor(downtime)
			default:
				h.restart(downtime)
			}
		})
	}
}

// span returns how long a fault lasts: a moment, or about as long as a lease matters.
func (t *trial) span() time.Duration {
	lease := t.config.Lease
	return pick(t.World, t.upTo(lease/10), t.upTo(lease), lease+t.upTo(lease/4), t.upTo(3*lease), 10*lease)
}

func (t *trial) reset(a, b *host) {
	t.tracef("the connection %v-%v breaks", a, b)
	t.disconnect(a, b)
	t.topologyChanged()
}

func (t *trial) fault(h *host) {
	other := pick(t.World, t.hosts...)
	if t.net.spared[h.index] {
		h, other = other, h
		if t.net.spared[h.index] {
			return
		}
	}
	switch t.rand.IntN(18) {
	case 0, 1:
		h.crash()
		t.during(t.span(), h.start)
	case 2:
		h.pause()
		t.during(t.span(), h.resume)
	case 3:
		t.stopFor(h, t.span())
	case 4, 5:
		t.cutFor([]*host{h}, t.hosts)
	case 6, 7:
		t.cutFor([]*host{h}, []*host{other})
	case 8:
		side := slices.DeleteFunc(slices.Clone(t.hosts), func(o *host) bool { return o != h && (t.net.spared[o.index] || t.oneIn(2)) })
		t.cutFor(side, slices.DeleteFunc(slices.Clone(t.hosts), func(o *host) bool { return slices.Contains(side, o) }))
	case 9:
		t.net.loss = pick(t.World, 10, 50, 90)
		t.during(t.span(), func() { t.net.loss = 0 })
	case 10:
		t.net.spikes = max(t.net.spikes, t.upTo(t.config.Lease*2/3))
	case 11:
		h.diskFull, h.diskTime = t.oneIn(2), t.upTo(t.config.Lease/10)
		t.during(t.span(), func() { h.diskFull = false })
		t.after(t.upTo(t.config.Lease), h.probeDisk)
	case 12:
		t.reset(h, other)
	case 13:
		for _, h := range t.hosts { // a power cut
			if !t.net.spared[h.index] {
				h.crash()
				t.during(t.upTo(t.config.Lease), h.start)
			}
		}
	case 14: // a host keeps crashing
		for at, i := time.Duration(0), 0; i < 4; i++ {
			t.during(at, func() {
				h.crash()
				h.start()
			})
			at += t.upTo(t.config.Lease / 4)
		}
	case 15: // one host stutters, and another fails just as it is suspended or back
		d := 200*time.Millisecond + t.upTo(400*time.Millisecond)
		h.pause()
		t.during(d, h.resume)
		t.during(pick(t.World, d, d+500*time.Millisecond)+t.upTo(300*time.Millisecond), func() { t.fault(other) })
	case 17:
		h.restart(t.upTo(t.config.Lease / 5))
	case 16:
		pace := pick(t.World, 0, 10*t.net.latency, t.config.Lease/4)
		for _, h := range t.hosts { // a fleet scales in
			if !t.net.spared[h.index] && !t.oneIn(3) {
				t.during(t.upTo(pace), func() { t.stopFor(h, t.span()) })
			}
		}
	}
}

// stopFor tells an agent to stop, and later starts it again, killing it first if need be.
func (t *trial) stopFor(h *host, d time.Duration) {
	t.tracef("%v is told to stop", h)
	h.do(func(s *core.Site, now core.Now) { s.Drain(max(s.Wish(), membership.Stop), now) })
	t.during(d, func() {
		h.crash()
		h.start()
	})
}

// probeDisk tells the agent how its disk stands, until that works again.
func (h *host) probeDisk() {
	failing := h.diskFull
	h.update(func(m *membership.Machine, now clock.Time) { m.SetDiskFailing(failing, now) })
	if failing {
		h.world.after(250*time.Millisecond, h.probeDisk)
	}
}

// cutFor separates two groups for a while, one way or both.
func (t *trial) cutFor(these, those []*host) {
	out, in := true, true
	if t.oneIn(3) {
		out = t.oneIn(2)
		in = !out
	}
	t.cut(these, those, out, in)
	t.during(t.span(), func() { t.cut(these, those, false, false) })
}

func (w *World) cut(these, those []*host, out, in bool) {
	w.tracef("between %v and %v, cut out: %v, in: %v", these, those, out, in)
	for _, a := range these {
		for _, b := range those {
			w.setCut(a, b, out)
			w.setCut(b, a, in)
		}
	}
	w.topologyChanged()
}

func (t *trial) changeMembers() {
	h := pick(t.World, t.hosts...)
	var order membership.Order
	switch t.rand.IntN(9) {
	case 0, 1, 2:
		if len(t.hosts) < 9 {
			t.addHost().start()
		}
		return
	case 3, 4:
		t.tracef("%v leaves", h)
		h.do(func(s *core.Site, now core.Now) {
			if _, member := s.Members.Self(); member {
				s.Drain(membership.Leave, now)
			}
		})
		return
	case 5:
		order.Remove = pick(t.World, t.hosts...).disk.ID
	case 6:
		order.Algorithm = pick(t.World, "ra", "central")
	case 7:
		order.Lease = pick(t.World, time.Second, 3*time.Second)
		t.longest = max(t.longest, order.Lease)
	case 8: // a host is replaced, and comes back all the same
		if len(t.hosts) < 9 {
			t.stopFor(h, t.span())
			t.during(t.upTo(t.config.Lease), t.addHost().start)
		}
		return
	}
	t.tracef("%v orders %+v", h, order)
	h.update(func(m *membership.Machine, now clock.Time) { m.SetOrder(&order, now) })
	t.during(t.config.Lease/4, func() { h.update(func(m *membership.Machine, now clock.Time) { m.SetOrder(nil, now) }) })
}
