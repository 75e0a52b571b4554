package node

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

const (
	maxPage = 128 << 10
	// claimsAtOnce is how many claims are looked at before the mutex is let go.
	claimsAtOnce = 4096
	// An index is kept for the next page, but can be made again. Those that are
	// kept have about as many entries as one of a full node.
	indexLife  = 2 * time.Second
	maxEntries = core.MaxLocks + core.MaxLocks/4
)

// index is the claims that a filter selected at one time, in order.
type index struct {
	filter      listing.Filter
	holdersOnly bool
	made        clock.Time
	entries     []entry
	expiry      *time.Timer
}

type entry struct {
	listing.Key
	claim *core.Claim
}

// indexes are those in use, oldest first. Its mutex is taken before the node's.
type indexes struct {
	mu   sync.Mutex
	kept []*index
}

// page returns the rows after a key. Nothing has to be kept for the asker, so one
// that stalls or dies costs nothing.
func (n *Node) page(q *question) answer {
	x := n.indexFor(q)
	rest := x.entries[sort.Search(len(x.entries), func(i int) bool { return x.entries[i].Compare(&q.After) > 0 }):]
	size := min(max(q.Bytes, 1), maxPage)
	rows := make([]ownedRow, 0, min(len(rest), size/rowOverhead+1))

	n.mu.Lock()
	now, process := boottime.Now(), n.processLocked()
	for ; len(rest) > 0 && size > 0; rest = rest[1:] {
		e := &rest[0]
		if e.claim.ID != e.ID || e.claim.State == core.Ended {
			continue
		}
		row := n.describeLocked(e.claim, e.Key, now)
		if first := len(rows) == 0 || rows[len(rows)-1].Name != e.Name; first && row.Kind == listing.Waiter {
			row.Hosts = n.site.Awaits(e.claim)
		}
		rows = append(rows, row)
		size -= row.size()
	}
	n.mu.Unlock()
	return answer{rows: lines(rows), More: len(rest) > 0, Index: x.made, Process: process}
}

// indexFor returns an index that is no older than the question's listing.
func (n *Node) indexFor(q *question) *index {
	since := cmp.Or(q.Index, boottime.Now())
	all := n.indexes
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, x := range all.kept {
		if x.filter == q.Filter && x.holdersOnly == q.HoldersOnly && x.made >= since {
			x.expiry.Reset(indexLife)
			return x
		}
	}
	x := n.makeIndex(q.Filter, q.HoldersOnly)
	if len(x.entries) > 1 {
		all.keepLocked(x)
	}
	return x
}

func (all *indexes) keepLocked(x *index) {
	const most = 64
	total := len(x.entries)
	for _, kept := range all.kept {
		total += len(kept.entries)
	}
	for len(all.kept) > 0 && (total > maxEntries || len(all.kept) >= most) {
		total -= len(all.kept[0].entries)
		all.kept[0].expiry.Stop()
		all.kept = slices.Delete(all.kept, 0, 1)
	}
	all.kept = append(all.kept, x)
	made := x.made // a stopped timer can linger, and must not keep the index
	x.expiry = time.AfterFunc(indexLife, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.kept = slices.DeleteFunc(all.kept, func(x *index) bool { return x.made == made })
	})
}

func (n *Node) makeIndex(filter listing.Filter, holdersOnly bool) *index {
	x := &index{filter: filter, holdersOnly: holdersOnly, made: boottime.Now()}
	n.mu.Lock()
	claims := n.site.Claims(filter.Name)
	n.mu.Unlock()
	if filter.Prefix == "" && !holdersOnly {
		x.entries = make([]entry, 0, len(claims))
	}
	for some := range slices.Chunk(claims, claimsAtOnce) {
		n.mu.Lock()
		for _, c := range some {
			if c.Holds() || c.State != core.Ended && !holdersOnly {
				x.add(c)
			}
		}
		n.mu.Unlock()
	}
	slices.SortFunc(x.entries, func(a, b entry) int { return a.Compare(&b.Key) })
	return x
}

func (x *index) add(c *core.Claim) {
	for name := range namesOf(c) {
		if !x.filter.Matches(name) {
			continue
		}
		key := listing.Key{Name: name, ID: c.ID}
		if !c.Holds() {
			key.Seq = max(1, c.Seq(name))
		}
		x.entries = append(x.entries, entry{key, c})
	}
}

// namesOf yields each of a claim's names once.
func namesOf(c *core.Claim) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		if len(c.Request.Also) == 0 {
			yield(c.Request.Name)
		} else {
			slices.Values(c.Request.Names())(yield)
		}
	}
}

// processLocked tells this start of the agent from others, whose claims had the same ids.
func (n *Node) processLocked() uint64 {
	self := n.site.Members.Incarnation()
	return uint64(self.Start)<<32 | uint64(self.Nonce)
}

// ownedRow is a row whose user is yet to be looked up, outside the mutex.
type ownedRow struct {
	listing.Row
	uid int
}

const rowOverhead = 80 // about the bytes of a line's numbers and short words

func (r *ownedRow) size() int {
	size := rowOverhead + len(r.Name) + len(r.Host) + len(r.Command) + len(r.Label)
	for _, host := range r.Hosts {
		size += len(host) + 1
	}
	return size
}

func lines(rows []ownedRow) string {
	size := 0
	for i := range rows {
		size += rows[i].size()
	}
	text := make([]byte, 0, size)
	for i := range rows {
		if i > 0 && rows[i].uid == rows[i-1].uid {
			rows[i].User = rows[i-1].User
		} else {
			rows[i].User = userName(rows[i].uid)
		}
		text = rows[i].Append(text)
	}
	return string(text)
}

// describeLocked returns a claim's row. One that has entered since its key was
// taken is shown waiting, as it was then.
func (n *Node) describeLocked(c *core.Claim, key listing.Key, now clock.Time) ownedRow {
	s, request := sessionOf(c), &c.Request
	r := listing.Row{
		Kind: listing.Waiter, Key: key, Host: n.name, PID: s.pid, Command: cmp.Or(ipc.ProgramName(request.Program), s.program),
		Label: request.Label, Mode: listing.Exclusive, Limit: request.Limit, Age: now.Sub(c.Asked),
	}
	if request.PID != 0 && !s.ownPIDs {
		r.PID = request.PID
	}
	if request.Shared {
		r.Mode = listing.Shared
	} else if request.Limit > 0 {
		r.Mode = listing.Limited
	}
	if key.Seq != 0 {
		return ownedRow{r, s.uid}
	}
	r.Kind, r.Token, r.Slot, r.Age = listing.Holder, c.Token, c.Slot, now.Sub(c.Granted)
	switch {
	case c.State == core.Revoked || c.State == core.Orphaned:
		r.Kept = "revoked"
	case c.State == core.Kept && c.Deadline == clock.Never:
		r.Kept = "hold-on-failure"
	case c.State == core.Kept:
		r.Kept = "hold-at-least"
	}
	if r.Kept != "" && c.Deadline != clock.Never {
		r.Expires = time.Now().Add(c.Deadline.Sub(now)).UnixMilli()
	}
	return ownedRow{r, s.uid}
}
