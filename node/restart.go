package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// A restart ends the process as a crash would: nothing is released or closed, and no
// clean stop is written down, since the holders go on. But the node is suspended first,
// and has told its peers what it holds. Until the exec, all of it can be taken back.

// Restarter replaces the process that a node runs in. "ralock agent" has one.
type Restarter interface {
	// Check returns why the next process could not take over. That process finds
	// out by calling [Config.CheckSuccessor].
	Check(ctx context.Context, running Running) error
	// Exec replaces the process, and returns only if it could not.
	Exec(ctx context.Context) error
}

const (
	// recheckAfter is how long a restart may wait and still trust its check.
	recheckAfter = time.Second
	// lastWords bounds the wait for the peers, the disk and the log.
	lastWords = 500 * time.Millisecond
)

// restart returns only if the process stays. The caller learns otherwise from one part
// of an answer, followed by the end of its connection.
func (n *Node) restart(r *reply) error {
	switch {
	case n.config.Restarter == nil:
		return errors.New("this node is embedded in a program, and cannot replace itself; restart that program")
	case !n.ordering.TryLock():
		return unavailable("the agent is carrying out another order; try again when that is done")
	}
	defer n.ordering.Unlock()
	err := n.replace(r)
	if errors.Is(err, errStopping) {
		return err
	}
	return fmt.Errorf("the old agent goes on running: %w", err)
}

const errStopping = unavailable("the agent is stopping, and will not restart")

// replace never returns nil.
func (n *Node) replace(r *reply) error {
	ctx := r.ctx
	if err := n.checkRestart(ctx); err != nil {
		return err
	}
	if err := n.rewriteLedger(ctx); err != nil {
		return err
	}
	checked := boottime.Now()
	if err := n.awaitAdmissible(ctx); err != nil {
		return err
	}

	n.apply(n.site.PrepareRestart)
	defer n.apply(n.site.CancelRestart)
	if err := n.stepAside(ctx); err != nil {
		return err
	}
	// A drain leaves time for a newcomer to knock, and for the files to change.
	if err := n.awaitAdmissible(ctx); err != nil {
		return err
	}
	if boottime.Now().Sub(checked) > recheckAfter {
		if err := n.checkRestart(ctx); err != nil {
			return err
		}
	}

	going, _ := asJSON(ipc.Restarting{Patience: n.failoverTime().Seconds()})
	r.send(going)
	n.log.Info().Msg("restarting")
	n.sendLastWords(r.session)
	if err := n.awaitServing(ctx, func() bool { return true }); err != nil {
		return err
	}
	return n.config.Restarter.Exec(ctx)
}

func (n *Node) checkRestart(ctx context.Context) error {
	n.mu.Lock()
	diskErr := n.diskErr
	n.mu.Unlock()
	if diskErr != nil {
		return fmt.Errorf("its disk is failing: %w", diskErr)
	}
	return n.config.Restarter.Check(ctx, n.running())
}

// failoverTime is ample time for the leases of earlier processes to end, and views to follow.
func (n *Node) failoverTime() time.Duration {
	const slack = 10 * time.Second
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.view == nil {
		return slack
	}
	return 2*n.view.LongestLease() + slack
}

// awaitAdmissible waits until the next process would be made active at once.
func (n *Node) awaitAdmissible(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, n.failoverTime())
	defer cancel()
	var obstacle error
	err := n.awaitServing(bounded, func() bool {
		first, why := obstacle == nil, n.site.Members.SuccessorWaits(boottime.Now())
		obstacle = why
		if first && why != nil {
			n.later(func() { n.log.Info().AnErr("reason", why).Msg("waiting to restart") })
		}
		return why == nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return unavailable(fmt.Sprintf("%v, so its holders would lose their locks; see `ralock members`, and try again", obstacle))
	}
	return err
}

// stepAside waits for the holders that cannot resume, and then for the node's suspension.
func (n *Node) stepAside(ctx context.Context) error {
	n.apply(func(core.Now) {
		if holders := n.site.Unresumable(); holders > 0 {
			n.later(func() { n.log.Info().Int("holders", holders).Msg("waiting for the holders that cannot resume") })
		}
	})
	drain, cancel := context.WithTimeout(ctx, n.config.DrainTimeout)
	defer cancel()
	err := n.awaitServing(drain, func() bool { return n.site.Unresumable() == 0 })
	if errors.Is(err, context.DeadlineExceeded) {
		n.apply(func(now core.Now) { n.site.RevokeUnresumable("its agent is restarting", now) })
	} else if err != nil {
		return err
	}
	return n.awaitServing(ctx, n.site.ReadyToRestart)
}

// awaitServing is await, but gives way to a stop.
func (n *Node) awaitServing(ctx context.Context, met func() bool) error {
	stopping := false
	err := n.await(ctx, func() bool {
		stopping = n.site.Wish() != membership.Serve
		return stopping || met()
	})
	if stopping {
		return errStopping
	}
	return err
}

// sendLastWords gives the peers, the caller, the disk and the log a moment to take what
// is queued for them. A peer answers a question only after the frames before it.
func (n *Node) sendLastWords(caller *session) {
	ctx, cancel := context.WithTimeout(n.ctx, lastWords)
	defer cancel()
	var waits sync.WaitGroup
	for peer := range n.mesh.Links() {
		waits.Go(func() { _, _ = n.askPeer(ctx, peer, &question{Kind: askEcho}) })
	}
	_ = n.await(ctx, func() bool { return !n.site.Members.Dirty() && (caller.out == nil || caller.out.IsSent()) })
	n.logs.Flush(ctx)
	n.awaitRunsSaved(ctx)
	waits.Wait()
}
