package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/listing"
)

// breaking is the records that a break takes, by their holds.
type breaking map[string]*ledger.Record

// findRecords returns the records that a call selects, and whether this node knows all.
func (n *Node) findRecords(ctx context.Context, call *ipc.Call) (selected breaking, inStep bool) {
	n.awaitCurrent(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	selected = breaking{}
	for r := range n.firmRecordsLocked(call.Name) {
		if cmp.Or(call.Token, r.Token) == r.Token && cmp.Or(call.Host, r.Host) == r.Host && cmp.Or(call.Owner, r.Owner) == r.Owner {
			selected[holdOf(r.Owner)] = r
		}
	}
	return selected, n.site.Ledger.InStep()
}

// pairUp makes a break take a run and its record together, or neither. It returns the claims.
func (n *Node) pairUp(name string, records breaking, chosen []target, members []targets) []target {
	n.mu.Lock()
	for _, t := range chosen {
		if r, _ := n.site.Ledger.Find(name, ownerOf(t.hold)); r != nil {
			records[t.hold] = r
		}
	}
	n.mu.Unlock()
	chosen = slices.DeleteFunc(chosen, func(t target) bool { return records[t.hold] != nil })
	for i := range members {
		for _, t := range members[i].holders {
			if records[t.hold] != nil {
				chosen = append(chosen, t)
			}
		}
	}
	return chosen
}

// endRecords breaks records, and returns the rows of those that were still there.
func (n *Node) endRecords(name string, records breaking) (rows []listing.Row, err error) {
	n.mu.Lock()
	quorate, problem, failover := n.quorateLocked(), n.problemLocked(), 2*n.view.LongestLease()
	n.mu.Unlock()
	if len(records) > 0 && !quorate { // or the request would wait, and take effect who knows when
		return nil, unavailable(fmt.Sprintf("the hold on %q stands: %s", name, problem))
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(records)), claimsAtOnce) {
		ctx, cancel := context.WithTimeout(n.ctx, failover)
		for len(some) > 0 && err == nil {
			var ended []listing.Row
			ended, some, err = n.endOnce(ctx, name, records, some)
			rows = append(rows, ended...)
		}
		cancel()
		if err != nil {
			return nil, unavailable(fmt.Sprintf("a hold on %q may still stand: %v; see `ralock status`", name, err))
		}
	}
	return rows, nil
}

// endOnce asks for the end of each record's present revision, and returns the holds that had another by then.
func (n *Node) endOnce(ctx context.Context, name string, records breaking, holds []string) (ended []listing.Row, stale []string, err error) {
	asked, answers := map[uint64]listing.Row{}, make(chan ledger.Answer, len(holds))
	n.apply(func(now core.Now) {
		for _, hold := range holds {
			present, _ := n.site.Ledger.Find(name, records[hold].Owner)
			if present == nil || present.Maker != records[hold].Maker { // its owner has acquired it anew
				continue
			}
			request := ledger.Request{Op: ledger.End, Revision: present.Revision, Admin: true} // the rights are checked
			request.Names, request.Owner = []string{name}, present.Owner
			asked[n.site.AskLedger(request, now, func(a ledger.Answer) { answers <- a })] = n.describeRecordLocked(name, present, now.Lease)
		}
	})
	defer n.apply(func(now core.Now) {
		for call := range asked {
			n.site.CancelLedger(call, now)
		}
	})
	for len(asked) > 0 {
		select {
		case a := <-answers:
			switch row := asked[a.Call]; a.Result {
			case ledger.Done:
				ended = append(ended, row)
			case ledger.Stale:
				stale = append(stale, row.Hold)
			case ledger.None:
			default:
				return nil, nil, errors.New(a.Result.String())
			}
			delete(asked, a.Call)
		case <-ctx.Done():
			return nil, nil, errors.New("its end was not recorded on the disks of a majority in time")
		}
	}
	return ended, stale, n.ctx.Err()
}
