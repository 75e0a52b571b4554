package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Limits. A write that would pass one of the first three is answered Full. They keep
// the time that a restart takes to read the table below that for which holders can wait.
const (
	// MaxRecords bounds the names that are held. A set counts once for each of its names.
	MaxRecords = 150_000
	// MaxMarks is a limit apart, so that frequent jobs cannot crowd out holds.
	MaxMarks = 200_000
	// MaxBytes bounds the size of all records and marks.
	MaxBytes = 128 << 20

	// maxText bounds a name, an owner and every other text of a record.
	maxText = 1024
	// maxNames and maxNameBytes bound the names of one record.
	maxNames     = 256
	maxNameBytes = 200 << 10
	// maxBatch bounds the size of a batch, and of a piece, so that each fits in a frame.
	maxBatch = 240 << 10
)

// A size is never less than that of the encoding. These stand for all but the texts.
const (
	emptyKeySize   = 16
	emptyTermsSize = 256
	emptyBatchSize = 64
)

// Time is ledger time. It stands still while no member runs, and owes nothing to a wall clock.
type Time int64

// Add returns a later time.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns how much later t is than u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Key finds a record. A record of several names is stored under the first.
type Key struct{ Name, Owner string }

// markOwner starts the owner in a mark's key. It is not UTF-8, so no user can write it.
const markOwner = "\xff"

func (k Key) isMark() bool { return strings.HasPrefix(k.Owner, markOwner) }

// compare puts the marks last, where a listing does not have to pass them.
func (k Key) compare(o Key) int {
	if mark := k.isMark(); mark != o.isMark() {
		if mark {
			return 1
		}
		return -1
	}
	if order := strings.Compare(k.Name, o.Name); order != 0 {
		return order
	}
	return strings.Compare(k.Owner, o.Owner)
}

func (k Key) size() int { return emptyKeySize + len(k.Name) + len(k.Owner) }

// Revision names the batch that last changed a record.
type Revision struct{ Epoch, Batch uint64 }

// Terms is what a record's maker asks for.
type Terms struct {
	Names []string // sorted, each once
	// Owner is a user's choice, or else starts with a control character and
	// stands for one run of a command.
	Owner string
	Mode  lock.Mode // Shared for a semaphore
	Limit int       // above 0 for a semaphore
	Slot  int
	Token uint64
	// TTL is an owner's time to live, or 0 for no end; or a run's time to hold at least.
	TTL time.Duration

	// Grace keeps a run's record while Lessee serves it, and then for a lease and this long.
	Grace  time.Duration
	Lessee membership.Lessee
	// Attempt is that of the run's client. It tells an older copy of the lock from a newer.
	Attempt uint64

	Maker
}

// Maker says who made a record. Only Identity bears on any decision.
type Maker struct {
	Identity string // who may renew and end it
	Member   string // the name of the member that it was made through
	Host     string
	User     string
	Program  string
	Label    string
	PID      int
	Made     uint64 // in microseconds, on that member's wall clock
}

// IsRun reports whether the owner stands for a run of a command.
func (t *Terms) IsRun() bool { return t.Owner != "" && t.Owner[0] < ' ' }

// size is at least that of the encoding of a record or a request with these terms.
func (t *Terms) size() int {
	size := emptyTermsSize + len(t.Owner) + len(t.Identity) + len(t.Member) + len(t.Host) + len(t.User) + len(t.Program) + len(t.Label)
	for _, name := range t.Names {
		size += 3 + len(name)
	}
	return size
}

func (t *Terms) check() error {
	nameBytes := 0
	for i, name := range t.Names {
		nameBytes += len(name)
		if name == "" || len(name) > maxText || i > 0 && name <= t.Names[i-1] {
			return fmt.Errorf("name %d is empty, too long or out of order", i)
		}
	}
	longest := max(len(t.Owner), len(t.Identity), len(t.Member), len(t.Host), len(t.User), len(t.Program), len(t.Label))
	switch {
	case len(t.Names) == 0 || len(t.Names) > maxNames || nameBytes > maxNameBytes:
		return fmt.Errorf("a record cannot have %d names of %d bytes", len(t.Names), nameBytes)
	case t.Owner == "" || longest > maxText:
		return fmt.Errorf("the owner is empty, or a text is longer than %d bytes", maxText)
	case min(t.TTL, t.Grace) < 0 || max(t.TTL, t.Grace) > maxDuration:
		return fmt.Errorf("a time of %v or %v is out of range", t.TTL, t.Grace)
	case min(t.Limit, t.Slot, t.PID) < 0 || t.Mode > lock.Shared:
		return fmt.Errorf("the limit %d, slot %d, process id %d or mode %d is out of range", t.Limit, t.Slot, t.PID, t.Mode)
	}
	return nil
}

// maxDuration keeps sums of times far from overflowing.
const maxDuration = 20 * 366 * 24 * time.Hour

// Outcome is how a run ended. The numbers are stored.
type Outcome uint8

const (
	Running   Outcome = iota // none has been recorded
	Succeeded                // the command is over, and succeeded
	Failed                   // the command is over, and failed
	Lost                     // the lock or the client is gone, and the command may still be stopping
	Unused                   // the command never started
	Broken                   // an operator has ended a record that has a grace

	outcomes
)

// Record is a hold, or the mark of a period. It never changes once made.
//
// A run has one record for all its reasons to keep others out, and the record
// lasts until the last of them is over: Open, Expiry and Grace.
type Record struct {
	Terms
	Revision Revision
	// Firm is false between the two batches of a write.
	Firm bool
	// Open says that it lasts until it is ended: an owner's hold with no time to
	// live, or a run's hold on failure.
	Open bool
	// Expiry is the end of the TTL, or 0.
	Expiry Time
	// GraceExpiry is the end of the grace, or 0 while Lessee serves the run.
	GraceExpiry Time
	// Outcome is that of the run, or of a mark's last start.
	Outcome Outcome

	// A mark counts the starts in its period. Starter is the owner of the last.
	Starts  int
	Starter string
}

// Key returns what the record is stored under.
func (r *Record) Key() Key { return Key{r.Names[0], r.Owner} }

// IsMark reports whether the record is a mark, which keeps nobody out.
func (r *Record) IsMark() bool { return r.Key().isMark() }

// End returns when the keeper will delete the record, if that is known.
func (r *Record) End() (Time, bool) {
	return max(r.Expiry, r.GraceExpiry), r.Firm && !r.Open && !r.isServed()
}

// isServed reports whether the record has a grace that has not begun.
func (r *Record) isServed() bool { return r.Grace > 0 && r.GraceExpiry == 0 }

func (r *Record) size() int { return r.Terms.size() + len(r.Starter) }

// covers reports whether the record holds all that t asks for, in the same way.
func (r *Record) covers(t *Terms) bool {
	for _, name := range t.Names {
		if _, found := slices.BinarySearch(r.Names, name); !found {
			return false
		}
	}
	return r.Mode == t.Mode && r.Limit == t.Limit
}

// Period is one period of a job that runs once in each. The zero Period is none.
type Period struct {
	Name   string
	Length time.Duration
	Number uint64
}

func (p Period) key() Key { return Key{p.Name, fmt.Sprintf("%s%d/%d", markOwner, p.Length, p.Number)} }

// markLife outlasts the period on any host whose clock is in some time zone.
func (p Period) markLife() time.Duration { return 2*p.Length + 48*time.Hour }

// Change sets a record, or deletes one if Record is nil.
type Change struct {
	Key    Key
	Record *Record
}

func (c Change) size() int {
	if c.Record == nil {
		return c.Key.size()
	}
	return c.Record.size()
}

// Batch is changes that take effect together. It touches each record once, and never changes once made.
type Batch struct {
	Number  uint64
	Epoch   uint64 // in which it was made
	Time    Time
	Changes []Change
}

func (b *Batch) size() int {
	if b == nil {
		return 0
	}
	size := emptyBatchSize
	for _, c := range b.Changes {
		size += c.size()
	}
	return size
}

// Head is all of a copy but its table.
type Head struct {
	Era uint64 // the epoch of the last recovery that it has been through
	// The last batch that was applied.
	Applied uint64
	Epoch   uint64
	Time    Time
	// Pending is the next batch, or nil. It may or may not be committed.
	Pending  *Batch
	Proposed uint64 // the epoch in which Pending was last proposed, or 0
}

// Stamp orders copies. Two with the same stamp are the same.
type Stamp struct{ Era, Applied, Proposed uint64 }

// Stamp returns that of the copy.
func (h Head) Stamp() Stamp { return Stamp{h.Era, h.Applied, h.Proposed} }

func (s Stamp) compare(o Stamp) int {
	return cmp.Or(cmp.Compare(s.Era, o.Era), cmp.Compare(s.Applied, o.Applied), cmp.Compare(s.Proposed, o.Proposed))
}
