package node

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
)

// later logs from outside the mutex, so that a slow log holds up no lock.
func (n *Node) later(write func()) { n.logs.Add(write) }

// recordLocked tells the observer and the log what has happened to a holder.
func (n *Node) recordLocked(change core.Change, now clock.Time) {
	c, observer := change.Claim, n.config.Observer
	if c.Request.Placeholder { // it is neither a holder nor a run
		return
	}
	if len(n.feeds.byID) > 0 {
		n.feedLocked(change, now)
	}
	if c.Request.Program != "" {
		n.noteRunLocked(change, now)
	}
	switch change.Kind {
	case core.Entered:
		holders, _ := n.site.Counts()
		n.awake.Count(now, holders)
		if observer != nil {
			observer.Granted(now.Sub(c.Asked))
		}
	case core.Lost:
		if observer != nil {
			observer.Lost()
		}
	case core.Finished:
		held := now.Sub(c.Granted)
		// The peer that a REPLY wakes can take the writer's core. A tight loop that
		// wrote its own release would be late with its next REQUEST, and lose turns.
		const brief = 100 * time.Microsecond
		n.tightLoop = held < brief
		if observer != nil {
			observer.Released(held)
		}
		if c.Request.Program != "" {
			n.logRunLocked(c, held)
		}
	}
}

func (n *Node) logRunLocked(c *core.Claim, held time.Duration) {
	r, token, by, outcome, kept := c.Request, c.Token, c.Session.Client, c.Outcome.String(), c.Request.HoldAtLeast > held || c.Request.HoldOnFailure && c.Outcome == ipc.Failed
	if c.WasLost {
		outcome = "lost"
	}
	n.later(func() {
		line := n.log.Info().Str("lock", r.Name)
		if len(r.Also) > 0 {
			line.Strs("also", r.Also)
		}
		if r.Label != "" {
			line.Str("label", r.Label)
		}
		if by.Remote {
			line.Str("host", by.Host)
		}
		line.Str("user", by.User).Str("command", ipc.ProgramName(r.Program)).Uint64("token", token).
			Stringer("duration", held.Round(time.Microsecond)).Str("outcome", outcome).Bool("kept", kept).Msg("run finished")
	})
}
