package sim

import (
	"reflect"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// judge sees everything, and fails the world when a promise is broken.
type judge struct {
	world   *World
	views   map[uint64]*membership.View
	newest  *membership.View
	seen    [maxHosts]*membership.View
	leases  [maxHosts]nodeLease
	orphans []nodeLease // of agents that crashed
	tokens  map[string]uint64
	working []*job
	open    []*job // claims that some agent has
	step    int
	durable
	// resumesAll says that the faults are such that no holder which can resume may be lost.
	resumesAll bool

	viewTimes                      []time.Duration
	grants, losses, moves, resumes int
	suspensions                    [maxHosts]int
}

// nodeLease is an incarnation's right to have holders, until a true time.
type nodeLease struct {
	id          membership.ID
	incarnation membership.Incarnation
	end         time.Duration
}

// record is what the judge notes of a job.
type record struct {
	names       []string
	recordOwner string
	arrivedAt   int // a step
	reached     [maxHosts]reach
	contested   bool // a conflicting claim has existed beside it
}

// reach is when, and in which view, a waiter's request came to a host.
type reach struct {
	step  int
	epoch uint64
	seq   uint64 // a waiter that was parked asks again under a new one
}

func conflict(a, b *job) bool {
	x, y := &a.claim.Request, &b.claim.Request
	return a != b && shareAName(a, b) && (!x.Shared && x.Limit == 0 || !y.Shared && y.Limit == 0)
}

func shareAName(a, b *job) bool {
	return slices.ContainsFunc(a.names, func(name string) bool { return slices.Contains(b.names, name) })
}

// stepped checks agreement on views, and that no incarnation with a lease is taken down.
func (j *judge) stepped(h *host) {
	w, m := j.world, h.site.Members
	j.step++
	if err := m.Err(); err != nil {
		w.failf("%v stopped: %v", h, err)
	}
	mine := nodeLease{id: m.ID(), incarnation: m.Incarnation()}
	if end := m.LeaseEnd(); end != 0 {
		mine.end = h.when(end)
	}
	changed := j.leases[h.index] != mine
	j.leases[h.index] = mine

	if v := m.View(); v != j.seen[h.index] {
		j.seen[h.index] = v
		j.installed(h, v)
	}
	if changed {
		j.checkLease(mine)
	}
}

func (j *judge) installed(h *host, v *membership.View) {
	if v == nil {
		return
	}
	if first, known := j.views[v.Epoch]; known {
		if first != v && !reflect.DeepEqual(first, v) {
			j.world.failf("two views have epoch %d: %+v and %+v", v.Epoch, *first, *v)
		}
		return
	}
	if j.world.config.Trace != nil {
		j.world.tracef("%v installs epoch %d: %s, lease %v, members %v, active %v, suspended %v", h, v.Epoch, v.Algorithm, v.Lease,
			v.Names(lock.FirstPeers(len(v.Members))), v.Names(v.Active()), v.LesseeNames(v.Suspended()))
	}
	j.views[v.Epoch] = v
	if j.newest == nil || v.Epoch > j.newest.Epoch {
		j.countSuspensions(v)
		j.checkRateOfViews()
		j.newest = v
		for _, l := range append(j.leases[:], j.orphans...) {
			j.checkLease(l)
		}
	}
}

func (j *judge) checkRateOfViews() {
	const mostInASecond = 50
	if j.world.config.MaxCounter < lock.MaxCounter { // a few barred waiters use up such a counter in every view
		return
	}
	j.viewTimes = append(j.viewTimes, j.world.now)
	if n := len(j.viewTimes); n > mostInASecond && j.world.now-j.viewTimes[n-1-mostInASecond] < time.Second {
		j.world.failf("a storm of views")
	}
}

func (j *judge) countSuspensions(v *membership.View) {
	for p := range v.InState(membership.Suspended).All() {
		was, known := j.newest.FindLessee(v.Lessee(p))
		if h := j.world.byID(v.Members[p].ID); h != nil && known && j.newest.Active().Has(was) {
			j.suspensions[h.index]++
		}
	}
}

func (j *judge) checkLease(l nodeLease) {
	v := j.newest
	if l.end <= j.world.now || v.Recovered {
		return
	}
	if _, ok := v.FindLessee(membership.Lessee{ID: l.id, Incarnation: l.incarnation}); !ok {
		j.world.failf("member %d has a lease until %v, but is down in epoch %d", l.id, l.end, v.Epoch)
	}
}

func (j *judge) agentGone(h *host) {
	j.orphans, j.leases[h.index] = append(j.orphans, j.leases[h.index]), nodeLease{}
	j.open = slices.DeleteFunc(j.open, func(other *job) bool { return other.host == h })
}

func (j *judge) arrived(on *connection, isReceipt bool) {
	new := on.job
	on.isCopy = isReceipt
	j.everRecorded = j.everRecorded || new.recordOwner != ""
	if new.connection != on {
		return
	}
	new.reached = [maxHosts]reach{}
	j.open = slices.DeleteFunc(j.open, func(other *job) bool { return other == new || other.atAgent().State == core.Ended })
	for _, other := range j.open {
		if conflict(new, other) || new.claim.Request.Limit > 0 && other.claim.Request.Limit > 0 {
			new.contested, other.contested = true, true
		}
	}
	j.open, new.arrivedAt = append(j.open, new), j.step
}

func (j *judge) delivered(from, to *host, m *core.Message) {
	if v := to.site.Members.View(); m.Kind != lock.Request || v == nil || v.Epoch != m.Epoch {
		return
	}
	for _, waiter := range j.open {
		reached := &waiter.reached[to.index]
		if m.Tag != 0 { // a waiter that has kept its place may win permissions that its host then uses again
			waiter.reached[from.index] = reach{}
		}
		switch {
		case waiter.host != from || waiter.names[0] != m.Name:
		case m.Tag != 0: // a waiter that has kept its place asks in the stead of later ones
			*reached = reach{}
		case waiter.atAgent().Seq(m.Name) == m.Seq && (reached.epoch != m.Epoch || reached.seq != m.Seq):
			*reached = reach{j.step, m.Epoch, m.Seq}
		}
	}
}

// told checks an agent's decision.
func (j *judge) told(on *connection, e *ipc.Event) {
	subject := on.job
	w, r, view := j.world, &subject.claim.Request, on.host.site.Members.View()
	switch {
	case e.Kind == ipc.Granted && on.isCopy:
		j.resumes++
	case e.Kind == ipc.Granted:
		j.grants++
		if !r.Shared && r.Limit == 0 {
			j.checkToken(subject, e.Token)
		}
		// A waiter that moves keeps its place, and a reader may enter beside such a one.
		if subject.moves > 0 || j.moves > 0 && (r.Shared || r.Limit > 0) {
			return
		}
		if j.everRecorded && (r.IsRecorded() || r.Shared || r.Limit > 0) { // one whose write was void keeps its place too
			return
		}
		for _, waiter := range j.open {
			// A set of names takes its turn in the line of each, one after another.
			c, reached := waiter.atAgent(), waiter.reached[subject.host.index]
			if c.State == core.Waiting && !c.Request.Try && c.Request.Limit == 0 && len(waiter.names) == 1 && conflict(subject, waiter) &&
				reached.epoch == view.Epoch && reached.seq == c.Seq(waiter.names[0]) && reached.step < subject.arrivedAt && waiter.host.site.Members.View().Epoch == view.Epoch {
				w.failf("%v overtook %v", subject, waiter)
			}
		}
	case e.Kind == ipc.Busy:
		// A coordinator may not have heard of a release yet, or of a crash.
		if !subject.contested && w.neverCentral() && len(j.orphans) == 0 && j.moves == 0 && !j.everRecorded {
			w.failf("%v was busy, though nobody else held or wanted it", subject)
		}
	}
}

func (j *judge) checkToken(subject *job, token uint64) {
	if uint32(token&lock.MaxCounter) > j.world.config.MaxCounter {
		j.world.failf("%v got a counter past its end", subject)
	}
	for _, name := range subject.names {
		if last := j.tokens[name]; token <= last {
			j.world.failf("%v got token %d after %d", subject, token, last)
		}
		j.tokens[name] = token
	}
}

func (w *World) neverCentral() bool {
	for _, v := range w.judge.views {
		if v.Algorithm == "central" {
			return false
		}
	}
	return true
}

func (j *judge) enter(entrant *job) {
	j.world.tracef("%v enters", entrant)
	j.countStart(entrant)
	j.checkRoom(entrant)
	j.working = append(j.working, entrant)
}

// checkRoom fails unless an entrant goes with all that work, and all that are held durably.
func (j *judge) checkRoom(entrant *job) {
	limited, limit := 1, entrant.claim.Request.Limit
	for _, other := range slices.Concat(j.working, j.holders()) {
		if conflict(entrant, other) {
			j.world.failf("two holders: %v and %v", entrant, other)
		}
		if r := other.claim.Request; r.Name == entrant.claim.Request.Name && r.Limit > 0 {
			limited, limit = limited+1, max(limit, r.Limit)
			if entrant.claim.HasSlot && other.claim.Slot == entrant.claim.Slot {
				j.world.failf("%v and %v have the same slot", entrant, other)
			}
		}
	}
	if r := entrant.claim.Request; r.Limit > 0 && (limited > limit || entrant.claim.Slot >= r.Limit) {
		j.world.failf("%v makes %d holders, over the limit of %d", entrant, limited, limit)
	}
}

func (j *judge) exit(leaver *job) {
	j.world.tracef("%v exits", leaver)
	j.working = slices.DeleteFunc(j.working, func(other *job) bool { return other == leaver })
	j.keepHolds(leaver)
}

func (j *judge) lost(loser *job, why string) {
	loser.broken = loser.broken || j.breaks[loser.recordOwner] != nil
	j.losses++
	j.world.tracef("%v is lost: %s", loser, why)
	if j.resumesAll && loser.kind != tied && !loser.broken {
		j.world.failf("%v was lost (%s), though it could have resumed", loser, why)
	}
	if j.world.net.spared[loser.host.index] && loser.moves == 0 && !loser.broken {
		j.world.failf("%v was lost (%s), though its host always reached a majority", loser, why)
	}
}
