package sim

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// durable is what the judge knows of the holds that clients have been promised.
type durable struct {
	holds        []*hold
	periods      map[period]*starts
	everRecorded bool
	succeeded    map[string]bool // the runs that have been told that their success is recorded
	breaks       map[string]*job // by owner, the latest break of a record; nothing more is promised to it
	// forgiven says that a recovery may have lost records, or brought them back.
	forgiven  bool
	confirmed int
}

// hold is a promise that others stay out, as if a job were working, until a true time.
type hold struct {
	by    *job
	until time.Duration
}

const never = time.Duration(1<<63 - 1)

type period struct {
	name   string
	number uint64
}

type starts struct {
	count     int
	mayBeDone bool // some job has succeeded
	done      bool // and has been told that this is recorded
}

// surelyLasts returns the true time until which a time to live lasts, on the fastest clock.
func surelyLasts(asked, ttl time.Duration) time.Duration { return asked + ttl*1000/fastClock }

// holders returns the jobs whose holds stand.
func (j *judge) holders() (jobs []*job) {
	j.holds = slices.DeleteFunc(j.holds, func(h *hold) bool { return h.until <= j.world.now || j.forgiven || j.breaks[h.by.recordOwner] != nil })
	for _, h := range j.holds {
		jobs = append(jobs, h.by)
	}
	return jobs
}

// keepHolds notes what a job that has stopped working still holds.
func (j *judge) keepHolds(leaver *job) {
	r := &leaver.claim.Request
	switch {
	case r.HoldOnFailure && leaver.outcome == ipc.Failed:
		j.holds = append(j.holds, &hold{leaver, never})
	case r.HoldAtLeast > 0:
		j.holds = append(j.holds, &hold{leaver, surelyLasts(leaver.asked, r.HoldAtLeast)})
	}
	if r.OncePer > 0 && leaver.outcome == ipc.Done {
		j.startsOf(leaver).mayBeDone = true
	}
}

// holdOf returns the hold that an owner is sure to have, or nil.
func (j *judge) holdOf(owner string) *hold {
	j.holders()
	if i := slices.IndexFunc(j.holds, func(h *hold) bool { return h.by.recordOwner == owner }); i >= 0 {
		return j.holds[i]
	}
	return nil
}

// acquired notes an owner's hold, which must have gone with all others since it was confirmed.
func (j *judge) acquired(by *job) {
	j.world.tracef("%v is confirmed", by)
	j.confirmed++
	h := &hold{by, never}
	if ttl := by.claim.Request.TTL; ttl > 0 {
		h.until = surelyLasts(by.asked, ttl)
	}
	if before := j.holdOf(by.recordOwner); before != nil {
		if before.by.claim.Slot != by.claim.Slot || before.by.claim.Token != by.claim.Token {
			j.world.failf("%v has another slot or token than %v", by, before.by)
		}
		before.until = max(before.until, h.until)
	} else if h.until > j.world.now && !j.forgiven && j.breaks[by.recordOwner] == nil {
		j.checkRoom(by)
		j.holds = append(j.holds, h)
	}
}

// letGo ends the promise to an owner, since a release has been asked for.
func (j *judge) letGo(owner string) {
	if h := j.holdOf(owner); h != nil {
		h.until = 0
	}
}

func (j *judge) startsOf(subject *job) *starts {
	p := period{subject.claim.Request.Name, subject.claim.Request.Period}
	if j.periods[p] == nil {
		j.periods[p] = &starts{}
	}
	return j.periods[p]
}

func (j *judge) countStart(entrant *job) {
	r := &entrant.claim.Request
	if r.OncePer == 0 || j.forgiven {
		return
	}
	s := j.startsOf(entrant)
	s.count++
	if s.count > r.Attempts || s.done {
		j.world.failf("%v makes %d starts of %d in its period; done before: %v", entrant, s.count, r.Attempts, s.done)
	}
}

// finished takes the end of a job's wait for its outcome to be recorded.
func (j *judge) finished(subject *job) {
	if subject.claim.End != ipc.Ended || subject.outcome != ipc.Done || subject.lost {
		return
	}
	j.succeeded[subject.recordOwner] = true
	if subject.claim.Request.OncePer > 0 {
		j.startsOf(subject).done = true
	}
}

func (j *judge) skipped(subject *job) {
	if !j.startsOf(subject).mayBeDone {
		j.world.failf("%v was skipped, though nobody has done its period", subject)
	}
}

func (j *judge) hasSucceeded(owner string) bool { return j.succeeded[owner] && !j.forgiven }
