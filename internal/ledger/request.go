package ledger

import (
	"fmt"
	"strings"
	"time"
)

// Op tells requests apart. The numbers are part of the wire protocol.
type Op uint8

// Every request has Names and Owner. Any one name of a set will do, but for Write and Retake.
const (
	// Write makes a record of the Terms, and counts a start if there is a Period,
	// both or neither. Its claim must have passed the door in this view, and must keep
	// the algorithm's lock until the answer. A user's owner that has a record retakes it.
	// A run's record is written anew, and its start is not counted twice.
	Write Op = iota
	// Retake is Renew for an owner that acquires again. Names, Mode and Limit must
	// match the record, and a TTL of 0 makes it last until it is ended.
	Retake
	// Renew starts the time to live again: TTL, or if that is 0 the record's own.
	Renew
	// End releases or breaks the record, if it has that Revision. One that has a grace is only
	// marked as Broken, and stays until that is over.
	End
	// Finish records a run's Outcome, in its record and in the mark of its Period.
	//
	//	Succeeded  ends the hold on failure and the grace
	//	Failed     ends the grace
	//	Lost       begins the grace, if Attempt is that of the record
	//	Unused     ends the record and takes back the start, unless a later Attempt made them
	//
	// It is answered Done, whatever it finds.
	Finish
	// Adopt moves a run's grace to Lessee and Attempt, and stops it if it has begun.
	Adopt

	ops
)

// Request is a change that a node asks of the keeper.
type Request struct {
	Op Op
	Terms
	// Admin lets Identity retake, renew and end the records of others.
	Admin     bool
	OnFailure bool // a run's record lasts until the run succeeds
	Period    Period
	Attempts  int // the most starts in the Period; 0 means 1
	Revision  Revision
	Outcome   Outcome
}

func (r *Request) size() int { return r.Terms.size() + len(r.Period.Name) }

func (r *Request) hasPeriod() bool { return r.Period.Length != 0 }

// wantsRecord is false for a run that only has a start to be counted.
func (r *Request) wantsRecord() bool { return !r.IsRun() || r.TTL > 0 || r.OnFailure || r.Grace > 0 }

// may reports whether the request's maker may change a record.
func (r *Request) may(record *Record) bool { return r.Admin || ActsFor(r.Identity, record.Identity) }

// ActsFor reports whether one identity may end what another holds: it is the same,
// or it is a client key and the other is a user behind that key's client agent.
func ActsFor(identity, maker string) bool {
	return identity == maker || strings.HasPrefix(identity, "key:") && strings.HasPrefix(maker, identity+"/")
}

func (r *Request) check() error {
	if err := r.Terms.check(); err != nil {
		return err
	}
	p := r.Period
	onlyForRuns := r.Op == Finish || r.Op == Adopt || r.Grace > 0 || r.OnFailure || r.hasPeriod()
	switch {
	case r.Op >= ops || r.Outcome >= outcomes || r.Attempts < 0 || r.Op == Finish && (r.Outcome == Running || r.Outcome == Broken):
		return fmt.Errorf("the operation %d, outcome %d or attempts %d is out of range", r.Op, r.Outcome, r.Attempts)
	case Key{Owner: r.Owner}.isMark(), onlyForRuns && !r.IsRun(), r.IsRun() && (r.Op == Retake || r.Op == Renew):
		return fmt.Errorf("the owner %q cannot ask for that", r.Owner)
	case r.hasPeriod() && (p.Name == "" || len(p.Name) > maxText || p.Length < 0 || p.Length > maxDuration):
		return fmt.Errorf("a period of %v for %q is out of range", p.Length, p.Name)
	}
	return nil
}

// Result is how a request ended. The numbers are part of the wire protocol.
type Result uint8

const (
	Done       Result = iota // it is committed
	None                     // there is no such record; for Adopt, none with a grace
	Stale                    // End: the record has another revision. Write, Adopt: a later attempt has it
	Mismatch                 // the owner holds only some of the names, or in another mode or limit
	Denied                   // the record is another identity's
	PeriodDone               // a start in this period has succeeded
	Exhausted                // the period's attempts are used up
	Full                     // the table is at a limit

	// The rest come from the node itself.
	Void       // the view changed before a Write was answered; it may have left a record or a start
	Overloaded // too many of this node's requests are waiting; this one was never sent
	Invalid    // the request is malformed

	results
)

// String gives a result in words for a user.
func (r Result) String() string {
	if r == Full {
		return fmt.Sprintf("the ledger is full: it takes %d holds, %d marks of periods and %d MiB; release some holds, or let them expire",
			MaxRecords, MaxMarks, MaxBytes>>20)
	}
	return [results]string{
		Done:       "recorded",
		None:       "there is no such hold",
		Stale:      "the hold has changed",
		Mismatch:   "the owner already holds only some of these names, or holds them in another mode or with another limit",
		Denied:     "the hold belongs to another user or key",
		PeriodDone: "this period is done",
		Exhausted:  "this period's attempts are used up",
		Void:       "the view changed before the hold was recorded",
		Overloaded: "too many changes are waiting for the ledger",
		Invalid:    "the ledger cannot take such a request",
	}[r]
}

// Answer is the end of a request.
type Answer struct {
	Call   uint64 // as Submit returned it
	Result Result

	// These describe the record, if one is left and the request may see it.
	Revision Revision
	Token    uint64
	Slot     int
	Left     time.Duration // until it expires, or 0 if that is not known

	Starts int // in the request's period
}
