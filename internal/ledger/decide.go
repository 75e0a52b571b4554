package ledger

import "slices"

// verdict is what a request does in one batch.
type verdict struct {
	changes []Change
	again   bool // it stays in the queue for the next batch
	answer  Answer
}

func refusal(result Result) verdict { return verdict{answer: Answer{Result: result}} }

// decide sees a tentative record only for the write that made it, which is ahead
// of every other request for that record.
func (d *draft) decide(request *Request) verdict {
	r := d.recordOf(request)
	switch {
	case request.Op == Finish:
		return d.finish(request, r)
	case request.Op == Write && (r == nil || !r.Firm || r.IsRun()):
		return d.write(request, r)
	case r == nil:
		return refusal(None)
	case request.Op == Adopt:
		return d.adopt(request, *r)
	case !request.may(r):
		return refusal(Denied)
	case request.Op == End:
		return d.end(request, *r)
	}
	return d.renew(request, *r)
}

// write takes two batches. A tentative record may be on one disk alone when the view
// changes and its claim lets go, so the next keeper deletes it. A record is made firm
// only once every node's door has it, and a majority's disks.
func (d *draft) write(request *Request, old *Record) verdict {
	start := d.countStart(request)
	switch {
	case old != nil && old.Attempt > request.Attempt:
		return refusal(Stale)
	case start.answer.Result != Done:
		if old != nil && !old.Firm {
			start.changes = []Change{remove(old)}
		}
		return start
	case old != nil && !(request.wantsRecord() && takesTheSame(&old.Terms, &request.Terms)):
		return verdict{changes: []Change{remove(old)}, again: true}
	case !request.wantsRecord():
		return start
	}

	r := Record{Terms: request.Terms, Open: request.OnFailure || !request.IsRun() && request.TTL == 0}
	if old == nil {
		if !d.reserve(&r) {
			return refusal(Full)
		}
		return verdict{changes: []Change{d.put(r)}, again: true}
	}
	r.Firm = true
	if r.TTL > 0 {
		r.Expiry = d.batch.Time.Add(r.TTL)
	}
	v := d.keepRecord(r)
	v.changes, v.answer.Starts = append(v.changes, start.changes...), start.answer.Starts
	return v
}

func takesTheSame(a, b *Terms) bool {
	return slices.Equal(a.Names, b.Names) && a.Mode == b.Mode && a.Limit == b.Limit && a.Slot == b.Slot
}

// countStart returns the change to the mark of a write's period, or why there is no start left.
func (d *draft) countStart(request *Request) verdict {
	if !request.hasPeriod() {
		return verdict{}
	}
	key := request.Period.key()
	mark := Record{Terms: Terms{Names: []string{key.Name}, Owner: key.Owner, Attempt: request.Attempt}}
	mark.Firm, mark.Expiry = true, d.batch.Time.Add(request.Period.markLife())
	mark.Starts, mark.Starter = 1, request.Owner

	switch old := d.table.find(key); {
	case old == nil:
		if !d.reserve(&mark) {
			return refusal(Full)
		}
	case old.Outcome == Succeeded:
		return verdict{answer: Answer{Result: PeriodDone, Starts: old.Starts}}
	case old.Starter == request.Owner && old.Attempt > request.Attempt:
		return refusal(Stale)
	case old.Starter == request.Owner: // a repeat
		mark.Starts = old.Starts
	case old.Starts >= max(1, request.Attempts):
		return verdict{answer: Answer{Result: Exhausted, Starts: old.Starts}}
	default:
		mark.Starts = old.Starts + 1
	}
	return verdict{changes: []Change{d.put(mark)}, answer: Answer{Starts: mark.Starts}}
}

// reserve takes room in the table for a new record, if there is any.
func (d *draft) reserve(r *Record) bool {
	held, marks, bytes := d.held+len(r.Names), d.marks, d.bytes+r.size()
	if r.IsMark() {
		held, marks = d.held, d.marks+1
	}
	if d.table.held+held > MaxRecords || d.table.marks+marks > MaxMarks || d.table.bytes+bytes > MaxBytes {
		return false
	}
	d.held, d.marks, d.bytes = held, marks, bytes
	return true
}

// renew never brings the end nearer, since the request may be an old one that was delayed.
func (d *draft) renew(request *Request, r Record) verdict {
	acquires := request.Op != Renew
	switch {
	case acquires && !r.covers(&request.Terms):
		return refusal(Mismatch)
	case r.Open:
	case acquires && request.TTL == 0:
		r.Open, r.TTL, r.Expiry = true, 0, 0
	default:
		if request.TTL > 0 {
			r.TTL = request.TTL
		}
		r.Expiry = max(r.Expiry, d.batch.Time.Add(r.TTL))
	}
	return d.keepRecord(r)
}

// end needs the revision, so that a release that was given up on cannot end a later hold.
func (d *draft) end(request *Request, r Record) verdict {
	if r.Revision != request.Revision {
		return verdict{answer: d.describe(Stale, &r)}
	}
	r.Open, r.Expiry = false, 0
	if r.Grace > 0 { // its command may not have been told yet, so the grace cannot begin
		r.Outcome = Broken
	}
	return d.keepIfNeeded(r)
}

func (d *draft) adopt(request *Request, r Record) verdict {
	switch {
	case r.Grace == 0 || r.Outcome == Broken:
		return refusal(None)
	case r.Attempt > request.Attempt:
		return refusal(Stale)
	}
	r.Lessee, r.Attempt, r.GraceExpiry, r.Outcome = request.Lessee, request.Attempt, 0, Running
	return d.keepRecord(r)
}

func (d *draft) finish(request *Request, r *Record) (v verdict) {
	if r != nil {
		v = d.finishRecord(request, *r)
	}
	if request.hasPeriod() {
		if mark := d.table.find(request.Period.key()); mark != nil {
			v.changes = append(v.changes, d.finishMark(request, *mark)...)
		}
	}
	return v
}

func (d *draft) finishRecord(request *Request, r Record) verdict {
	switch request.Outcome {
	case Succeeded:
		r.Open, r.Grace, r.GraceExpiry = false, 0, 0
	case Failed:
		r.Grace, r.GraceExpiry = 0, 0
	case Lost:
		if r.Attempt != request.Attempt || r.Outcome != Running && r.Outcome != Broken { // another copy serves the run, or it is over
			return verdict{}
		}
		r = d.beginGrace(r)
		if r.Outcome == Broken {
			return d.keepIfNeeded(r)
		}
	case Unused:
		if r.Attempt > request.Attempt {
			return verdict{}
		}
		return verdict{changes: []Change{remove(&r)}}
	}
	r.Outcome = request.Outcome
	return d.keepIfNeeded(r)
}

func (d *draft) finishMark(request *Request, mark Record) []Change {
	switch {
	case mark.Outcome == Succeeded:
		return nil
	case request.Outcome == Succeeded: // even if another has started since
		mark.Outcome = Succeeded
	case mark.Starter != request.Owner || mark.Attempt > request.Attempt:
		return nil
	case request.Outcome != Unused:
		mark.Outcome = request.Outcome
	case mark.Starts == 1:
		return []Change{remove(&mark)}
	default:
		mark.Starts, mark.Starter, mark.Outcome = mark.Starts-1, "", Failed
	}
	return []Change{d.put(mark)}
}

// beginGrace allows for the last lease of the run's client, and for a slower clock.
func (d *draft) beginGrace(r Record) Record {
	if r.isServed() {
		wait := d.view.LongestLease() + r.Grace
		r.GraceExpiry = d.batch.Time.Add(wait + wait/10)
	}
	return r
}

// keepIfNeeded deletes a record that has no reason left to keep anyone out.
func (d *draft) keepIfNeeded(r Record) verdict {
	if end, known := r.End(); known && end <= d.batch.Time {
		return verdict{changes: []Change{remove(&r)}}
	}
	return d.keepRecord(r)
}

func (d *draft) keepRecord(r Record) verdict {
	if d.isLeftover(&r) {
		r = d.beginGrace(r)
	}
	change := d.put(r)
	return verdict{changes: []Change{change}, answer: d.describe(Done, change.Record)}
}

func (d *draft) describe(result Result, r *Record) Answer {
	a := Answer{Result: result, Revision: r.Revision, Token: r.Token, Slot: r.Slot}
	if end, known := r.End(); known {
		a.Left = max(1, end.Sub(d.batch.Time))
	}
	return a
}
