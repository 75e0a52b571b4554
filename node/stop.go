package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
)

// Close is [Node.Shutdown] with the configured DrainTimeout.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), n.config.DrainTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}

// Shutdown stops the node, which stays a member. It waits for its holders until
// ctx ends, and then revokes their locks, which takes a lease at most. Once they
// are gone it hands over, so the other members do not wait for it.
func (n *Node) Shutdown(ctx context.Context) error {
	if n.drain(ctx, membership.Stop) == nil {
		// The others may be stopping too, so the wait is short.
		handover, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = n.await(handover, func() bool { return n.site.Members.Departed() || !n.quorateLocked() })
	}
	n.stop(nil)
	return n.Err()
}

// drain returns once the node has no holders, and has told the others its wish.
func (n *Node) drain(ctx context.Context, wish membership.Wish) error {
	n.step(func(now core.Now) {
		n.site.Drain(max(wish, n.site.Wish()), now) // a stop does not undo a leave
		if holders, _ := n.site.Counts(); holders > 0 {
			n.later(func() { n.log.Info().Int("holders", holders).Msg("waiting for the holders to finish") })
		}
	})
	drained := func() bool { return n.site.Members.Wish() == n.site.Wish() }
	if n.await(ctx, drained) == nil {
		return nil
	}
	n.step(func(now core.Now) { n.revokeAllLocked("its agent is stopping", now) })
	return n.await(context.Background(), drained)
}

func (n *Node) revokeAllLocked(why string, now core.Now) {
	for _, c := range n.site.Claims("") {
		n.site.Revoke(c, why, now)
	}
}

// failLocked stops the node at once. To the others that is a crash.
func (n *Node) failLocked(err error) {
	if n.ctx.Err() != nil {
		return
	}
	switch {
	case errors.Is(err, membership.ErrNameTaken):
		err = fmt.Errorf("%w; choose another with --name", err)
	case errors.Is(err, membership.ErrCopied):
		err = fmt.Errorf("%w. A copy could vote twice: wipe %s and start again with --join", err, n.config.DataDir)
	}
	n.err = err
	n.cancel()
	go n.stop(nil)
}

// stop ends everything. Clients go last, so that one can be told of a leave.
func (n *Node) stop(cause error) {
	n.stopOnce.Do(func() {
		n.mu.Lock()
		n.err = cmp.Or(n.err, cause)
		n.mu.Unlock()
		n.stopWork()
		n.closeSessions()
		close(n.done)
	})
}

func (n *Node) teardown() {
	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	if n.listener != nil {
		n.listener.Close()
	}
	if n.mesh != nil {
		n.mesh.Close()
	}
	n.tasks.Wait()
	if n.gossip != nil {
		n.gossip.Close()
	} else if n.port != nil {
		_ = n.port.Shutdown()
	}
	n.timer.Stop()
	n.saveLast()
	n.dir.Close()
}
