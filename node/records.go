package node

import (
	"cmp"
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/listing"
	"github.com/ralock/ralock/internal/lock"
)

// Every member has all the ledger's records, so a listing takes them from one, as a
// source of its own beside the members' claims.

const (
	// inStepWait bounds the wait for an active node's copy to be in step. After that it
	// is listed as it stands, which is the best there is while the cluster has no majority.
	inStepWait = 2 * time.Second
	// commitWait bounds the wait for a pending batch, which full disks can hold up for ever.
	commitWait = 500 * time.Millisecond
)

// listingSources returns the sources of claims, and that of records.
func (n *Node) listingSources() ([]source, error) {
	all, err := n.sources()
	if err != nil {
		return nil, err
	}
	records := all[0]
	n.mu.Lock()
	defer n.mu.Unlock()
	if members := n.site.Members; !members.Participates() { // its own copy may be old
		for p := range n.view.Active().Intersect(members.Reached(boottime.Now())).All() {
			if m := &n.view.Members[p]; m.ID != members.ID() {
				records = source{id: m.ID, name: m.Name}
				break
			}
		}
	}
	records.records = true
	return append(all, records), nil
}

// awaitCurrent waits until this node's copy shows all that any client has been told,
// if there is reason to expect that. Such a change is at least pending here.
func (n *Node) awaitCurrent(ctx context.Context) {
	var status ledger.Status
	inStep, cancel := context.WithTimeout(ctx, inStepWait)
	defer cancel()
	_ = n.await(inStep, func() bool {
		status = n.site.Ledger.Status()
		return status.InStep || !n.site.Members.Participates() || !n.quorateLocked()
	})
	if status.InStep && status.Pending {
		committed, cancel := context.WithTimeout(ctx, commitWait)
		defer cancel()
		_ = n.await(committed, func() bool { return n.site.Ledger.Status().Applied != status.Applied })
	}
}

// recordsPage is page for the ledger. Its table is in order already, and needs no index.
func (n *Node) recordsPage(ctx context.Context, q *question) answer {
	if q.Index == 0 {
		n.awaitCurrent(ctx)
	} else {
		defer n.pager.take()()
	}
	after := ledger.Key{Name: q.After.Name, Owner: ownerOf(q.After.Hold)}
	from := after
	if first := cmp.Or(q.Filter.Name, q.Filter.Prefix); from.Name < first {
		from = ledger.Key{Name: first}
	}
	size := min(max(q.Bytes, 1), maxPage)
	var rows []listing.Row

	n.mu.Lock()
	now := boottime.Now()
	a := answer{Index: now}
	for key, record := range n.site.Ledger.Holds(from) {
		if !q.Filter.Matches(key.Name) {
			break
		}
		if size <= 0 {
			a.More = true
			break
		}
		if key != after && (record.Firm || !q.HoldersOnly) {
			rows = append(rows, n.describeRecordLocked(key.Name, record, now))
			size -= rowSize(&rows[len(rows)-1])
		}
	}
	n.mu.Unlock()
	a.rows = lines(rows)
	return a
}

// firmRecordsLocked yields those of one name.
func (n *Node) firmRecordsLocked(name string) iter.Seq[*ledger.Record] {
	return func(yield func(*ledger.Record) bool) {
		for key, record := range n.site.Ledger.Holds(ledger.Key{Name: name}) {
			if key.Name != name || record.Firm && !yield(record) {
				return
			}
		}
	}
}

// holdOf returns the owner of a record as a row can carry it.
func holdOf(owner string) string {
	if owner == "" {
		return ""
	}
	return strconv.Quote(owner)
}

func ownerOf(hold string) string {
	owner, _ := strconv.Unquote(hold) // "" for none
	return owner
}

func (n *Node) describeRecordLocked(name string, record *ledger.Record, now clock.Time) listing.Row {
	wall := time.Now()
	r := listing.Row{
		Kind: listing.Holder, Key: listing.Key{Name: name, Hold: holdOf(record.Owner)},
		Host: record.Host, User: record.User, PID: record.PID, Command: record.Program, Label: record.Label,
		Mode: listing.Exclusive, Limit: record.Limit, Slot: record.Slot, Token: record.Token,
		Age: max(0, wall.Sub(time.UnixMicro(int64(record.Made)))), Kept: whyKept(record),
		Unfinished: record.IsRun() && record.Outcome == ledger.Running,
	}
	if record.Limit > 0 {
		r.Mode = listing.Limited
	} else if record.Mode == lock.Shared {
		r.Mode = listing.Shared
	}
	if !record.IsRun() {
		r.Owner = record.Owner
	}
	if end, known := record.End(); known {
		r.Expires = wall.Add(max(0, end.Sub(n.site.Ledger.Time(now)))).UnixMilli()
	}
	return r
}

const pendingRecord = "pending"

// whyKept returns the reason that will last longest.
func whyKept(r *ledger.Record) string {
	switch {
	case !r.Firm:
		return pendingRecord
	case !r.IsRun():
		return ""
	case r.Open:
		return "hold-on-failure"
	case r.Expiry > r.GraceExpiry:
		return "hold-at-least"
	}
	return "grace"
}
