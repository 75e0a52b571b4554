package sim

import (
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lease"
	"github.com/ralock/ralock/internal/ledger"
)

// owner acquires, renews and releases one durable hold, a step at a time and each
// through any host. It may give up on a step, which can still take effect later.
type owner struct {
	*World
	request ipc.Request
	// released says that it has been told so, and that no acquire of its own can still be under way.
	released bool
	unsure   bool // it has not heard the end of some acquire
}

func (o *owner) acquire(h *host, kind jobKind, then func()) *job {
	wasUnsure := o.unsure
	o.released, o.unsure = false, true
	j := h.startJob(h, kind, lease.Claim{Request: o.request}, 0)
	j.recordOwner = o.request.Owner
	j.then = func() {
		if j.refusal == ipc.Recorded {
			o.unsure = wasUnsure
			o.judge.acquired(j)
		}
		then()
	}
	return j
}

func (o *owner) renew(h *host, kind jobKind, then func()) *job {
	j := h.startJob(h, kind, lease.Claim{Op: ipc.OpExtend, Request: o.request}, 0)
	j.then = func() {
		o.tracef("%v ends with %d", j, j.refusal)
		switch held := o.judge.holdOf(o.request.Owner); {
		case j.refusal == ipc.Lost && held != nil:
			o.failf("%v found nothing, though %v was confirmed", j, held.by)
		case j.refusal == ipc.Recorded && o.released && !o.judge.forgiven:
			o.failf("%v found a hold that was released", j)
		case j.refusal == ipc.Recorded && held != nil:
			held.until = max(held.until, surelyLasts(j.asked, o.request.TTL))
		}
		then()
	}
	return j
}

func (o *owner) release(h *host, kind jobKind, then func()) *job {
	j := h.endRecord(kind, o.request.Name, o.request.Owner)
	j.then = func() {
		o.tracef("%v ends with %d", j, j.refusal)
		o.released = o.released || j.refusal == ipc.Ended && !o.unsure
		then()
	}
	return j
}

// endRecord releases or breaks a record.
func (h *host) endRecord(kind jobKind, name, owner string) *job {
	h.world.judge.letGo(owner)
	return h.startJob(h, kind, lease.Claim{Op: ipc.OpEnd, Request: ipc.Request{Name: name, Owner: owner}}, 0)
}

// startOwner has a new owner take some random steps.
func (t *trial) startOwner(name string, pace time.Duration) {
	t.owners++
	o := &owner{World: t.World, request: t.randomRequest(name)}
	o.request.Owner = fmt.Sprint("owner", t.owners)
	o.request.TTL = pick(t.World, 0, 1+t.upTo(pace), 1+t.upTo(2*t.config.Lease))
	t.stepOwner(o, o.acquire, 1+t.rand.IntN(6), pace)
}

func (t *trial) stepOwner(o *owner, step func(*host, jobKind, func()) *job, left int, pace time.Duration) {
	next := func() {
		if left > 0 {
			t.during(t.upTo(pace), func() { t.stepOwner(o, pick(t.World, o.acquire, o.renew, o.release, o.release), left-1, pace) })
		}
	}
	j := step(pick(t.World, t.hosts...), pick(t.World, tied, resumer, roamer), next)
	t.jobs = append(t.jobs, j)
	if t.theme != rolling && j.kind != tied && t.oneIn(4) {
		t.during(t.upTo(10*t.net.latency), func() { t.unsettle(j) })
	}
	if t.theme != rolling && t.theme != calm && t.oneIn(10) { // chance alone seldom puts a fault inside a write
		t.during(t.upTo(10*t.net.latency), func() { t.fault(pick(t.World, j.host, pick(t.World, t.hosts...))) })
	}
	if t.oneIn(4) {
		t.after(t.upTo(pick(t.World, 10*t.net.latency, t.config.Lease)), func() {
			if !j.done {
				j.kill()
				next()
			}
		})
	}
}

func (t *trial) breakRecord(j *job) {
	if j.recordOwner != "" {
		j.broken = true
		t.judge.breaks[j.recordOwner] = pick(t.World, t.hosts...).endRecord(roamer, j.claim.Request.Name, j.recordOwner)
	}
}

// endOpenRecords breaks the records that would otherwise stay for ever. All others must end by themselves.
func (t *trial) endOpenRecords() {
	for _, h := range t.running() {
		for key, r := range h.site.Ledger.Holds(ledger.Key{}) {
			if t.judge.hasSucceeded(r.Owner) {
				continue
			}
			if last := t.judge.breaks[r.Owner]; r.Open && (last == nil || last.done || !last.isUp()) && h.site.Fit() {
				t.after(0, func() { t.judge.breaks[r.Owner] = h.endRecord(tied, key.Name, r.Owner) })
			}
		}
	}
}

// demandNoLeftovers checks that no run which succeeded has kept a hold on failure.
func (t *trial) demandNoLeftovers() {
	for _, h := range t.running() {
		for key, r := range h.site.Ledger.Holds(ledger.Key{}) {
			if _, standing := h.site.Ledger.Find(key.Name, r.Owner); r.Open && standing == ledger.Held && h.site.Ledger.InStep() && t.judge.hasSucceeded(r.Owner) {
				t.failf("a run that succeeded has left a record of %q", key.Name)
			}
		}
	}
}
