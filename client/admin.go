package client

import (
	"context"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// Status reports on the node.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return ask[Status](ctx, c, ipc.Call{Method: ipc.CallStatus})
}

// Members lists the cluster's members by name.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	return ask[[]Member](ctx, c, ipc.Call{Method: ipc.CallMembers})
}

// Leave takes the node out of the cluster for good, and stops it. It waits up
// to drain for the node's holders, then revokes their locks.
func (c *Client) Leave(ctx context.Context, drain time.Duration) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallLeave, Timeout: drain.Seconds()})
}

// ForceLeave removes a member that is down.
func (c *Client) ForceLeave(ctx context.Context, member string) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallForceLeave, Name: member})
}

// Recover makes the members that the node can reach the whole cluster, and
// returns them. Use it only when the majority is off for good: if those
// members are running, there can be two holders.
func (c *Client) Recover(ctx context.Context) ([]Member, error) {
	return ask[[]Member](ctx, c, ipc.Call{Method: ipc.CallRecover})
}

// Reconfigure changes the lease or the algorithm of a cluster that holds no
// locks. A zero value keeps that setting.
func (c *Client) Reconfigure(ctx context.Context, lease time.Duration, algorithm string) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallReconfigure, Lease: lease.Seconds(), Algorithm: algorithm})
}

// Sync returns once the node has handled every earlier Unlock of this client. An
// Unlock that was lost with a connection frees its lock only when the lease ends.
func (c *Client) Sync(ctx context.Context) error {
	return c.order(ctx, ipc.Call{Method: ipc.CallSync})
}
