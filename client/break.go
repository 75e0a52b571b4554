package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/ralock/ralock/internal/ipc"
)

// ErrNoHolder means that [Client.BreakHolders] found nobody to take the lock from.
var ErrNoHolder = errors.New("no such holder")

// Selector chooses among a lock's holders. A holder must match every field that is set.
type Selector struct {
	Token uint64 // of an exclusive holder
	Host  string // as listings show it
	Owner string // of a durable hold
}

// Break takes name from those that held it when the call was made, and returns who
// they were. They lose it as they would a lease: the next holder enters once they
// have stopped. Unless the user is an administrator, it fails with [ErrDenied] and
// breaks nothing if one of them is another user's.
func (c *Client) Break(ctx context.Context, name string) (Listing, error) {
	return ask[Listing](ctx, c, ipc.Call{Method: ipc.CallBreak, Name: name})
}

// BreakHolders is [Client.Break] for only some holders. If it finds none it fails,
// with [ErrNoHolder], or with a [*SilentError] if a member that may have one is silent.
func (c *Client) BreakHolders(ctx context.Context, name string, which Selector) (Listing, error) {
	broken, err := ask[Listing](ctx, c, ipc.Call{Method: ipc.CallBreak, Name: name, Token: which.Token, Host: which.Host, Owner: which.Owner})
	switch {
	case err != nil || len(broken.Locks) > 0:
	case len(broken.Silent) > 0:
		err = &SilentError{broken.Silent}
	default:
		err = fmt.Errorf("%w of %q", ErrNoHolder, name)
	}
	return broken, err
}
