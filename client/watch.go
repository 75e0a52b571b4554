package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

// Watch yields the holders of the names that a filter selects, and again at each
// change. Waiters are left out. A caller that is slow, or that watches a flood of
// changes, skips some, and always gets the latest.
//
// A listing never has two holders that conflict. It is news, not a lock: a holder
// may have left since. The holders of a Silent member are those last heard of.
//
// The watch carries on through failovers, and outlasts a restart of the agent of
// up to a minute. It ends with an error, which is the context's if that has ended.
func (c *Client) Watch(ctx context.Context, filter Filter) iter.Seq2[Listing, error] {
	const patience, retryAfter = time.Minute, 50 * time.Millisecond
	return func(yield func(Listing, error) bool) {
		for lost := time.Now(); ; time.Sleep(retryAfter) {
			shown := false
			err := c.watchConnection(ctx, filter, func(l Listing) bool {
				shown = true
				return yield(l, nil)
			})
			if shown {
				lost = time.Now()
			}
			if err == nil {
				return
			}
			if ctx.Err() != nil || !errors.Is(err, ErrUnavailable) || time.Since(lost) > patience {
				yield(Listing{}, cmp.Or(ctx.Err(), err))
				return
			}
		}
	}
}

// watchConnection watches until show reports false, or the call fails.
func (c *Client) watchConnection(ctx context.Context, filter Filter, show func(Listing) bool) error {
	var row listing.Row
	var malformed error
	next := newListing()
	err := c.readLines(ctx, ipc.Call{Method: ipc.CallWatch, Name: filter.Name, Prefix: filter.Prefix}, func(line string) bool {
		malformed = row.Parse(line)
		switch row.Kind {
		case listing.Holder:
			if len(next.Locks) == 0 || next.Locks[len(next.Locks)-1].Name != row.Name {
				next.Locks = append(next.Locks, newLockInfo(row.Name))
			}
			next.Locks[len(next.Locks)-1].add(&row)
		case listing.Discard:
			next = newListing()
		case listing.End:
			whole := next
			whole.Silent = append(whole.Silent, row.Hosts...)
			next = newListing()
			return show(whole)
		}
		return malformed == nil
	})
	return cmp.Or(err, malformed)
}
