package node

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

const maxPage = 64 << 10

// pager makes the pages of long listings one at a time, and rests while several
// want it. An agent has one thread, and must have time left for its lease.
type pager struct {
	mu     sync.Mutex
	worked time.Duration // since it last rested
	rows   []listing.Row // memory for a page
}

func (p *pager) take() (done func()) {
	const stint = 2 * time.Millisecond
	crowded := !p.mu.TryLock()
	if crowded {
		p.mu.Lock()
	}
	began := time.Now()
	return func() {
		defer p.mu.Unlock()
		p.worked += time.Since(began)
		if crowded && p.worked > stint {
			time.Sleep(2 * min(p.worked, 10*stint))
			p.worked = 0
		}
	}
}

// page returns the rows after a key. Nothing has to be kept for the asker, so one
// that stalls or dies costs nothing.
func (n *Node) page(q *question) answer {
	x := n.indexFor(q)
	rest := x.entries[sort.Search(len(x.entries), func(i int) bool { return x.entries[i].Compare(&q.After) > 0 }):]
	size := min(max(q.Bytes, 1), maxPage)
	var rows []listing.Row
	if len(x.entries) > claimsAtOnce {
		defer n.pager.take()()
		rows = n.pager.rows[:0]
		defer func() { n.pager.rows = rows }()
	}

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
		size -= rowSize(&row)
	}
	n.mu.Unlock()
	return answer{rows: lines(rows), More: len(rest) > 0, Index: x.made, Process: process}
}

// namesOf yields each of a claim's names once.
func namesOf(c *core.Claim) iter.Seq[string] {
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

const rowOverhead = 80 // about the bytes of a line's numbers and short words

func rowSize(r *listing.Row) int {
	size := rowOverhead + len(r.Name) + len(r.Host) + len(r.User) + len(r.Command) + len(r.Label) + len(r.Owner) + len(r.Hold)
	for _, host := range r.Hosts {
		size += len(host) + 1
	}
	return size
}

func lines(rows []listing.Row) string {
	size := 0
	for i := range rows {
		size += rowSize(&rows[i])
	}
	var text strings.Builder
	text.Grow(size)
	var line []byte
	for i := range rows {
		line = rows[i].Append(line[:0])
		text.Write(line)
	}
	return text.String()
}

// describeLocked returns a claim's row. One that has entered since its key was
// taken is shown waiting, as it was then.
func (n *Node) describeLocked(c *core.Claim, key listing.Key, now clock.Time) listing.Row {
	s, request := sessionOf(c), &c.Request
	r := listing.Row{
		Kind: listing.Waiter, Key: key, Host: s.Host, User: s.User, PID: s.PIDOf(request), Command: cmp.Or(ipc.ProgramName(request.Program), s.Program),
		Label: request.Label, Mode: listing.Exclusive, Limit: request.Limit, Age: now.Sub(c.Asked) + c.Earlier,
	}
	if request.Shared {
		r.Mode = listing.Shared
	} else if request.Limit > 0 {
		r.Mode = listing.Limited
	}
	if key.Seq == 0 || c.State == core.Recording || c.State == core.Pinned {
		r.Hold = holdOf(c.RecordOwner())
	}
	if key.Seq != 0 {
		return r
	}
	r.Kind, r.Token, r.Slot, r.Age = listing.Holder, c.Token, c.Slot, c.Age(now)
	switch {
	case c.State == core.Revoked || c.State == core.Orphaned || c.State == core.Lapsed || c.State == core.Spent:
		r.Kept = "revoked"
	}
	if r.Kept != "" && c.Deadline != clock.Never {
		r.Expires = time.Now().Add(c.Deadline.Sub(now)).UnixMilli()
	}
	return r
}
