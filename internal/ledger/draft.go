package ledger

import "github.com/ralock/ralock/internal/clock"

// draft is a batch in the making. Each decision is made on the committed table, so
// a request whose record the draft has touched waits for the next batch.
type draft struct {
	*Machine
	batch *Batch
	size  int
	busy  map[Key]bool
	// What the draft adds to the table, at most.
	held, marks, bytes int
}

// expiryShare is the room that requests leave for expiries, so that neither can starve the other.
const expiryShare = 16 << 10

func (m *Machine) draftBatch(now clock.Time) *Batch {
	d := &draft{Machine: m, size: emptyBatchSize, busy: map[Key]bool{}}
	d.batch = &Batch{Number: m.head.Applied + 1, Epoch: m.view.Epoch, Time: m.Time(now)}
	if d.addLeftovers() {
		d.addRequests()
	}
	d.addExpiries()
	return d.batch
}

// addLeftovers reports whether all of them fitted. No request is decided before that.
func (d *draft) addLeftovers() bool {
	k := d.keeper
	for ; len(k.leftovers) > 0; k.leftovers = k.leftovers[1:] {
		r := d.table.find(k.leftovers[0])
		change := remove(r)
		if r.Firm {
			change = d.put(d.beginGrace(*r))
		}
		if !d.add(maxBatch, change) {
			return false
		}
		d.occupy(r.Names, r.Owner)
	}
	return true
}

func (d *draft) addRequests() {
	k := d.keeper
	for a := range k.queue.All() {
		keys := d.keysOf(a.request)
		verdict := verdict{again: true}
		if !d.isBusy(keys) {
			verdict = d.decide(a.request)
		}
		if !d.add(maxBatch-expiryShare, verdict.changes...) {
			return
		}
		// A request that stays in the queue keeps its turn.
		if verdict.again || len(verdict.changes) > 0 {
			for _, key := range keys {
				d.busy[key] = true
			}
		}
		if !verdict.again {
			a.answer = verdict.answer
			k.queue.Remove(&a.link)
			delete(k.queued, a.caller)
			k.decided = append(k.decided, a)
		}
	}
}

func (d *draft) addExpiries() {
	d.table.byEnd.Ascend(func(e ending) bool {
		return e.end <= d.batch.Time && (d.busy[e.record.Key()] || d.add(maxBatch, remove(e.record)))
	})
}

// keysOf returns the keys that a request may read or change.
func (d *draft) keysOf(request *Request) (keys []Key) {
	for _, name := range request.Names {
		keys = append(keys, Key{name, request.Owner})
	}
	if r := d.recordOf(request); r != nil && len(r.Names) > 1 {
		for _, name := range r.Names {
			keys = append(keys, Key{name, r.Owner})
		}
	}
	if request.hasPeriod() {
		keys = append(keys, request.Period.key())
	}
	return keys
}

// recordOf returns a record that the request's owner has of any of its names, or nil.
func (d *draft) recordOf(request *Request) *Record {
	for _, name := range request.Names {
		if r := d.table.find(Key{name, request.Owner}); r != nil {
			return r
		}
	}
	return nil
}

func (d *draft) isBusy(keys []Key) bool {
	for _, key := range keys {
		if d.busy[key] {
			return true
		}
	}
	return false
}

func (d *draft) occupy(names []string, owner string) {
	for _, name := range names {
		d.busy[Key{name, owner}] = true
	}
}

// add puts changes in the batch, unless that would take it past a size.
func (d *draft) add(limit int, changes ...Change) bool {
	size := d.size
	for _, c := range changes {
		size += c.size()
	}
	if size > limit {
		return false
	}
	d.size = size
	d.batch.Changes = append(d.batch.Changes, changes...)
	return true
}

// put returns the change that sets a record in this batch.
func (d *draft) put(r Record) Change {
	r.Revision = Revision{d.batch.Epoch, d.batch.Number}
	return Change{r.Key(), &r}
}

func remove(r *Record) Change { return Change{Key: r.Key()} }
