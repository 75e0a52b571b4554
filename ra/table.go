package ra

import (
	"time"

	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// maxIdle bounds the names that are remembered only for their permissions.
// Forgetting one is always safe, and costs its next lock a round trip.
const maxIdle = 8192

// idleTime is how long permissions are kept without use. If the node falls silent,
// its peers must hold back every name that it has any for. An entry's idleSince lags
// by up to the time between calls of age, so this is a second and that much more.
const idleTime = 1250 * time.Millisecond

// entry is the state of one name.
type entry struct {
	name     string
	queue    lock.Queue
	permits  [2]lock.Set // by mode, the peers that let us enter; exclusive implies shared
	onWire   question    // the head's request
	asked    lock.Set    // the peers that owe onWire an answer
	deferred []request   // at most one for each peer, earliest first

	askedAt    uint64    // the wall clock at the latest local request
	rival      lock.Peer // the peer that last had to wait here
	courtesies uint8     // that it is still owed

	idle      bool
	idleSince time.Duration
	link      list.Link[entry]
}

type question struct {
	seq, behind uint64
	tag         uint32
}

func (e *entry) forget(p lock.Peer) {
	e.permits[lock.Exclusive].Remove(p)
	e.permits[lock.Shared].Remove(p)
}

func (e *entry) strongestUse() lock.Mode {
	q := &e.queue
	if q.HeldAgainst(lock.Shared) || q.FirstPatient(lock.Shared) != nil || q.FirstTry(lock.Shared) != nil || !e.permits[lock.Exclusive].Empty() {
		return lock.Exclusive
	}
	return lock.Shared
}

// table holds the entries. Its lists give them an order that, unlike the
// map's, is the same in every run.
type table struct {
	entries map[string]*entry
	busy    list.List[entry] // with a holder or a waiter
	idle    list.List[entry] // least recently used first
	idlers  int
	now     time.Duration // as of the last call of age
	out     *lock.Output
	// spare is the last entry dropped, for the next new name. With the core's spare
	// claim, it gives an embedded node a quarter more locks over many names.
	spare *entry
}

func newTable(size int, out *lock.Output) table {
	return table{entries: make(map[string]*entry, size), out: out}
}

// blank makes every entry idle, and erases all that it knows.
func (t *table) blank() {
	old := []list.List[entry]{t.busy, t.idle}
	*t = table{entries: t.entries, idlers: len(t.entries), out: t.out}
	for _, entries := range old {
		for e := entries.Front(); e != nil; e = entries.Front() {
			entries.Remove(&e.link)
			*e = entry{name: e.name, idle: true, link: list.Link[entry]{Value: e}}
			t.idle.Push(&e.link)
		}
	}
}

// dropBlanks removes the entries that have not been used since blank.
func (t *table) dropBlanks() {
	for e := range t.idle.All() {
		t.unlinkIdle(e)
		delete(t.entries, e.name)
	}
}

func (t *table) find(name string) *entry { return t.entries[name] }

// use returns the entry of a name that is about to get a waiter.
func (t *table) use(name string) *entry {
	e := t.entries[name]
	switch {
	case e == nil:
		e, t.spare = t.spare, nil
		if e == nil {
			e = new(entry)
		}
		*e = entry{name: name, deferred: e.deferred, link: list.Link[entry]{Value: e}}
		t.entries[name] = e
	case e.idle:
		t.unlinkIdle(e)
	default:
		return e
	}
	t.busy.Push(&e.link)
	return e
}

// retire keeps an entry without holders or waiters only if it knows something.
func (t *table) retire(e *entry) {
	if !e.idle {
		t.busy.Remove(&e.link)
		t.idle.Push(&e.link)
		e.idle, e.idleSince = true, t.now
		t.idlers++
	}
	if e.permits[lock.Shared].Empty() && e.courtesies == 0 {
		t.drop(e)
	} else if t.idlers > maxIdle {
		t.drop(t.idle.Front())
	}
}

func (t *table) age(now time.Duration) {
	t.now = now
	for e := t.idle.Front(); e != nil && now-e.idleSince >= idleTime; e = t.idle.Front() {
		t.drop(e)
	}
}

func (t *table) drop(e *entry) {
	t.unlinkIdle(e)
	delete(t.entries, e.name)
	t.out.Unused = append(t.out.Unused, e.name)
	t.spare = e
}

func (t *table) unlinkIdle(e *entry) {
	t.idle.Remove(&e.link)
	e.idle = false
	t.idlers--
}
