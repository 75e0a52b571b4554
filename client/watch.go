package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

// Watch yields the holders of the names that a filter selects, and again at each
// change. Waiters are left out. A caller that is slow, or that watches a flood of
// changes, skips some, and always gets the latest.
//
// A listing never has two holders that conflict. It is news, not a lock: a holder
// may have left since. The holders of a Silent member are those last heard of. If the
// agent itself freezes, the last listing comes again, with its holders' hosts Silent.
//
// The watch carries on through failovers and moves to other members, and outlasts
// a minute without an agent. It ends with an error, which is the context's if that has ended.
func (c *Client) Watch(ctx context.Context, filter Filter) iter.Seq2[Listing, error] {
	const patience, retryAfter = time.Minute, 50 * time.Millisecond
	return func(yield func(Listing, error) bool) {
		var last Listing
		for lost := time.Now(); ; time.Sleep(retryAfter) {
			shown := false
			err := c.watchConnection(ctx, filter, func(l Listing) bool {
				shown, last = true, l
				return yield(l, nil)
			})
			if shown {
				lost = time.Now()
			}
			if err == nil || shown && err == errSilent && !yield(last.outdated(), nil) {
				return
			}
			if ctx.Err() != nil || !errors.Is(err, ErrUnavailable) || time.Since(lost) > patience {
				yield(Listing{}, cmp.Or(ctx.Err(), err))
				return
			}
		}
	}
}

// outdated returns the listing with every holder's host marked as silent.
func (l Listing) outdated() Listing {
	silent := slices.Clone(l.Silent)
	for _, lock := range l.Locks {
		for _, holder := range lock.Holders {
			silent = append(silent, holder.Host)
		}
	}
	slices.Sort(silent)
	l.Silent = slices.Compact(silent)
	return l
}

// cancelIfFrozen tells a frozen agent from one that has no news.
func (c *Client) cancelIfFrozen(ctx context.Context, cancel context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(answerWait):
		}
		if c.isFrozen(ctx) {
			cancel(errSilent)
		}
	}
}

// watchConnection watches until show reports false, or the call fails.
func (c *Client) watchConnection(ctx context.Context, filter Filter, show func(Listing) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.cancelIfFrozen(ctx, cancel)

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
	if err != nil && context.Cause(ctx) == errSilent {
		return errSilent
	}
	return cmp.Or(err, malformed)
}
