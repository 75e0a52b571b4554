package node

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
	"github.com/ralock/ralock/membership/gossip"
	"github.com/ralock/ralock/wire"
)

// member is the part of a node that belongs to a cluster: its data directory, its
// links, and its life from start to stop.
type member struct {
	name    string
	started clock.Time
	dir     *store.Dir
	port    *wire.Port
	gossip  *gossip.Gossip
	mesh    *wire.Mesh

	ledgerState

	saves    chan struct{}  // wakes saveChanges
	saving   sync.WaitGroup // apart from the other tasks, since a disk can hang
	ordering sync.Mutex     // one operator's order at a time
	stopWork func()
	stopOnce sync.Once
	done     chan struct{}

	// The node's mutex guards the rest.
	view         *membership.View       // as last followed
	viewOutdated chan struct{}          // closed when the next is
	incarnation  membership.Incarnation // as last followed
	problem      string                 // as last logged
	healthLogged bool
	founder      *founding.Founder // changed only by found, which may read it without the mutex
	joinErr      error             // from the last try at the sponsors
	diskErr      error
	left         bool
	err          error
}

// ErrCopied is the error of a node whose data directory was restored from a
// backup, or cloned. Starting again does not help until the directory is wiped.
var ErrCopied = membership.ErrCopied

// Done returns a channel that is closed once the node has stopped: it was
// closed, it left its cluster, or it met an error.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns the error that stopped the node, if any.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.err
}

// WaitReady returns once the node can grant locks.
func (n *Node) WaitReady(ctx context.Context) error {
	var problem string
	err := n.await(ctx, func() bool {
		problem = n.problemLocked()
		return problem == ""
	})
	if err != nil && n.ctx.Err() == nil {
		return fmt.Errorf("%w: %s (%w)", client.ErrUnavailable, problem, err)
	}
	return err
}

// await polls a condition under the mutex. It is for an operator's orders, not for locks.
func (n *Node) await(ctx context.Context, met func() bool) error {
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 100*time.Millisecond) {
		n.mu.Lock()
		ok := n.ctx.Err() == nil && met()
		n.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return cmp.Or(n.Err(), client.ErrClosed)
		}
	}
}

func (n *Node) problemLocked() string {
	problem, _ := n.site.Problem(boottime.Now())
	return problem
}

func (n *Node) quorateLocked() bool {
	return n.site.Members.Quorate(boottime.Now())
}
