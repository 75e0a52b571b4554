package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// HoldRequest describes a durable hold for [Client.Hold]. Only Name is needed.
type HoldRequest struct {
	// These are as in a [Request].
	Name   string
	Also   []string
	Shared bool
	Limit  int
	Try    bool
	Label  string

	// Owner is whom the hold belongs to: up to 256 bytes of UTF-8 without control
	// characters. The default is a new random one, so that no two jobs share a hold.
	Owner string
	// TTL ends the hold by itself, after up to 366 days. The default is never.
	TTL time.Duration
}

// Check returns what is wrong with r, if anything. [Client.Hold] calls it.
func (r *HoldRequest) Check() error {
	request := r.toIPC(cmp.Or(r.Owner, "random"))
	return request.Check()
}

func (r *HoldRequest) toIPC(owner string) ipc.Request {
	return ipc.Request{
		Name: r.Name, Also: slices.Clone(r.Also), Shared: r.Shared, Limit: r.Limit, Try: r.Try, Label: r.Label,
		Owner: owner, TTL: r.TTL,
	}
}

// Hold is a lock that belongs to an owner, not to a process or a host.
type Hold struct {
	Name  string `json:"name"`
	Owner string `json:"owner"`
	Token uint64 `json:"token,omitempty"` // of an exclusive hold
	// Slot is which place of a semaphore the hold is, from 0. It is nil for others.
	Slot *int `json:"slot,omitempty"`
	// Expires is about when the hold ends by itself, by this host's clock, or else zero.
	Expires time.Time `json:"expires,omitzero"`
}

// Hold waits for a lock as [Client.Acquire] does, and has a majority of the members
// store it. It then lasts until it is released, broken or expired, through any crash
// or reboot. If the owner already holds the name, Hold succeeds at once, as [Client.Renew].
//
// After [ErrUnavailable], [ErrClosed] or the end of ctx, the hold may have been made all
// the same. So the result always has its Owner: ask again with that, or release it.
func (c *Client) Hold(ctx context.Context, r HoldRequest) (Hold, error) {
	owner := r.Owner
	if owner == "" {
		owner = rand.Text()
	}
	return c.askAboutHold(ctx, ipc.OpAcquire, r.toIPC(owner))
}

// Renew starts a hold's time to live again, from any host. A ttl other than 0 replaces
// that time, but never brings the end nearer. It fails with [ErrNotHeld] if the owner
// does not hold the name.
//
// Renew and Release are for the user or client key that made the hold, and for
// administrators; others get [ErrDenied]. Both sit out a failover, as a try does.
func (c *Client) Renew(ctx context.Context, name, owner string, ttl time.Duration) (Hold, error) {
	return c.askAboutHold(ctx, ipc.OpExtend, ipc.Request{Name: name, Owner: owner, TTL: ttl, Try: true})
}

// Release ends a hold with all its names, from any host. It succeeds whether or not
// the owner held the name, and never touches another owner's hold.
func (c *Client) Release(ctx context.Context, name, owner string) error {
	_, err := c.askAboutHold(ctx, ipc.OpEnd, ipc.Request{Name: name, Owner: owner, Try: true})
	return err
}

func (c *Client) askAboutHold(ctx context.Context, op ipc.Op, r ipc.Request) (Hold, error) {
	hold := Hold{Name: r.Name, Owner: r.Owner}
	if err := ipc.CheckOwner(r.Owner); err != nil {
		return hold, err
	}
	l, err := c.decide(ctx, op, &r)
	if err != nil {
		return hold, err
	}
	claim := l.claim
	if claim.End == ipc.Lost {
		return hold, fmt.Errorf("%w: %q has no hold on %q", ErrNotHeld, r.Owner, r.Name)
	}
	hold.Token = claim.Token
	if claim.HasSlot {
		hold.Slot = new(claim.Slot)
	}
	if claim.Left > 0 {
		hold.Expires = time.Now().Add(claim.Left).Truncate(time.Millisecond)
	}
	return hold, nil
}
