package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/membership"
)

// Close is [Node.Shutdown] with the configured DrainTimeout.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), n.config.DrainTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}

// Shutdown stops the node, which can be started again. It waits for its holders
// until ctx ends, and then revokes their locks, which takes a lease at most. Once
// they are gone it hands over, so the other members do not wait for it. If they
// would be no majority without it, it goes on voting until they are or ctx ends.
func (n *Node) Shutdown(ctx context.Context) error {
	if n.drain(ctx, membership.Stop) == nil {
		n.handOver(ctx)
	}
	n.stop(nil)
	return n.Err()
}

// handOver waits until the others can do without this node, or cannot be helped.
func (n *Node) handOver(ctx context.Context) {
	members := n.site.Members
	free := func() bool { return members.Departed() || members.Stranded(boottime.Now()) }

	// A handover takes a few views, each with fewer members or fewer active ones.
	// While they keep coming it is not cut short, even if holders used up the time.
	for size := math.MaxInt; ; {
		var done bool
		moment, cancel := context.WithTimeout(context.Background(), time.Second)
		err := n.await(moment, func() bool {
			done = free()
			if done {
				return true
			}
			before := size
			size = min(size, len(n.view.Members)+n.view.Active().Len())
			return size < before
		})
		cancel()
		if done || n.ctx.Err() != nil {
			return
		}
		if err != nil {
			break
		}
	}
	if ctx.Err() == nil {
		n.log.Info().Msg("staying to vote until the other members are a majority without this one")
		_ = n.await(ctx, free)
	}
}

// drain returns once the node has no holders, and has told the others its wish.
func (n *Node) drain(ctx context.Context, wish membership.Wish) error {
	n.apply(func(now core.Now) {
		n.site.Drain(max(wish, n.site.Wish()), now) // a stop does not undo a leave
		if holders, _ := n.site.Counts(); holders > 0 {
			n.later(func() { n.log.Info().Int("holders", holders).Msg("waiting for the holders to finish") })
		}
	})
	drained := func() bool { return n.site.Members.Wish() == n.site.Wish() }
	if n.await(ctx, drained) == nil {
		return nil
	}
	n.apply(func(now core.Now) { n.site.RevokeAll("its agent is stopping", now) })
	return n.await(context.Background(), drained)
}

// failLocked stops the node at once. To the others that is a crash.
func (n *Node) failLocked(err error) {
	if n.ctx.Err() != nil {
		return
	}
	if members := n.site.Members; errors.Is(err, ErrCopied) && members.Err() == nil {
		// The links cannot tell which of two agents is the clone.
		members.Cloned(boottime.Now())
		err = members.Err()
		if err == nil {
			return
		}
	}
	n.err = n.advise(err)
	n.cancel()
	go n.stop(nil)
}

// advise adds the remedy to an error that stops the node.
func (n *Node) advise(err error) error {
	switch {
	case errors.Is(err, membership.ErrNameTaken):
		return hint.Add(err, "choose another with --name")
	case errors.Is(err, ErrCopied):
		return hint.Add(fmt.Errorf("%w. A copy could vote twice, so wipe %s", err, n.config.DataDir), "then start again with --join and --key-file")
	}
	return err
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
		n.pushLastRuns()
		n.mesh.Close()
	}
	n.requests.close()
	n.replies.close()
	n.tasks.Wait()
	if n.door != nil {
		n.door.Close()
	}
	if n.gossip != nil {
		n.gossip.Close()
	} else if n.port != nil {
		_ = n.port.Shutdown()
	}
	n.timer.Stop()
	n.closeDir()
}
