package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

// Listing is the state of locks across the cluster.
type Listing struct {
	// Locks is sorted by name. A request for several names is under each.
	Locks []LockInfo `json:"locks"`
	// Silent names the members that did not answer, whose holders and waiters
	// may be missing.
	Silent []string `json:"silent"`
}

// Survey is the former name of [Listing].
//
// Deprecated: Use Listing.
type Survey = Listing

// LockInfo is who holds one name and who waits for it.
type LockInfo struct {
	Name    string  `json:"name"`
	Holders []Claim `json:"holders"`
	Waiters []Claim `json:"waiters"` // in the order that they will enter
}

// Claim is a holder or a waiter.
type Claim struct {
	Host    string  `json:"host"`            // the member's name
	PID     int     `json:"pid"`             // as that host numbers it; 0 if its agent cannot see it
	User    string  `json:"user"`            // a name, or else a number
	Command string  `json:"command"`         // the program, without its arguments
	Mode    string  `json:"mode"`            // "exclusive", "shared" or "limit"
	Limit   int     `json:"limit,omitempty"` // with the mode "limit"
	Age     Seconds `json:"age_seconds"`     // since the grant, or since the wait began
	Token   uint64  `json:"token,omitempty"` // of an exclusive holder
	Label   string  `json:"label,omitempty"` // from its request
	Owner   string  `json:"owner,omitempty"` // of a durable hold
	// Slot is which place of a semaphore a holder has, from 0. It is nil for others.
	Slot *int `json:"slot,omitempty"`
	// Kept is why a lock is held with no work known to be under it: "hold-at-least",
	// "hold-on-failure", "grace" or "revoked" while its holder is given time to stop,
	// or "pending" for a hold that is still being recorded.
	Kept string `json:"kept,omitempty"`
	// Expires is when a hold or a kept lock ends by itself, or else zero.
	Expires time.Time `json:"expires,omitzero"`
	// WaitsFor names the hosts that a waiter is waiting for.
	WaitsFor []string `json:"waits_for,omitempty"`
}

// Filter selects names. A name must match every field that is set, so the zero
// Filter selects all.
type Filter struct {
	Name   string // if set, only this name
	Prefix string // only names that start with this
}

// SilentError ends a list that lacks the holders and waiters of some members. It
// is an [ErrUnavailable].
type SilentError struct {
	Members []string // that did not answer
}

func (e *SilentError) Error() string { return fmt.Sprintf("no answer from %q", e.Members) }

// Unwrap returns [ErrUnavailable].
func (e *SilentError) Unwrap() error { return ErrUnavailable }

// Locks lists the holders and waiters of name, or of every name if it is empty.
// The listing is whole only if it has no Silent members.
func (c *Client) Locks(ctx context.Context, name string) (Listing, error) {
	all := newListing()
	for lock, err := range c.List(ctx, Filter{Name: name}) {
		if silent, ok := errors.AsType[*SilentError](err); ok {
			all.Silent = silent.Members
		} else if err != nil {
			return Listing{}, err
		} else {
			all.Locks = append(all.Locks, lock)
		}
	}
	return all, nil
}

// List yields the locks that a filter selects, by name, as they arrive. A list
// that is not whole ends with an error, which is a [*SilentError] if only some
// members' entries are missing.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[LockInfo, error] {
	return func(yield func(LockInfo, error) bool) {
		var lock LockInfo
		var row listing.Row
		var malformed error
		wanted := true
		err := c.readLines(ctx, ipc.Call{Method: ipc.CallList, Name: filter.Name, Prefix: filter.Prefix}, func(line string) bool {
			malformed = row.Parse(line)
			if malformed != nil || row.Kind != listing.Holder && row.Kind != listing.Waiter {
				return malformed == nil && row.Kind != listing.End
			}
			if row.Name != lock.Name {
				wanted = lock.Name == "" || yield(lock, nil)
				lock = newLockInfo(row.Name)
			}
			lock.add(&row)
			return wanted
		})
		err = cmp.Or(err, malformed)
		switch {
		case errors.Is(err, ErrOldAgent):
			c.listAtOnce(ctx, filter, yield)
		case !wanted || lock.Name != "" && !yield(lock, nil):
		case err != nil:
			yield(LockInfo{}, err)
		case len(row.Hosts) > 0:
			yield(LockInfo{}, &SilentError{row.Hosts})
		}
	}
}

// listAtOnce is List for an agent that has no streams.
func (c *Client) listAtOnce(ctx context.Context, filter Filter, yield func(LockInfo, error) bool) {
	all, err := ask[Listing](ctx, c, ipc.Call{Method: ipc.CallLocks, Name: filter.Name})
	for _, lock := range all.Locks {
		if listing.Filter(filter).Matches(lock.Name) && !yield(lock, nil) {
			return
		}
	}
	if err != nil {
		yield(LockInfo{}, err)
	} else if len(all.Silent) > 0 {
		yield(LockInfo{}, &SilentError{all.Silent})
	}
}

func newListing() Listing { return Listing{Locks: []LockInfo{}, Silent: []string{}} }

func newLockInfo(name string) LockInfo {
	return LockInfo{Name: name, Holders: []Claim{}, Waiters: []Claim{}}
}

func (l *LockInfo) add(row *listing.Row) {
	claim := Claim(listing.ClaimOf[Seconds](row))
	if row.Kind == listing.Holder {
		l.Holders = append(l.Holders, claim)
	} else {
		l.Waiters = append(l.Waiters, claim)
	}
}
