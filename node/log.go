package node

import (
	"os/user"
	"strconv"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// later logs from outside the mutex, so that a slow log holds up no lock. With
// thousands of lines waiting, it drops the line.
func (n *Node) later(write func()) {
	select {
	case n.logs <- write:
	default:
	}
}

func (n *Node) writeLogs() {
	for n.ctx.Err() == nil || len(n.logs) > 0 {
		select {
		case write := <-n.logs:
			write()
		case <-n.ctx.Done():
		}
	}
}

// followLocked tells the mesh, the observer and the log of a new view or run.
func (n *Node) followLocked() {
	members := n.site.Members
	if n.run != members.Run() && n.site.Wish() == membership.Serve {
		n.later(func() { n.log.Warn().Msg("this node's lease has ended, and with it its locks and holds") })
	}
	n.run = members.Run()
	old, view := n.view, members.View()
	if old == view {
		return
	}
	n.view = view
	n.mesh.Follow(view)
	if n.config.Observer != nil && old != nil {
		n.config.Observer.ViewInstalled()
	}
	n.later(func() {
		n.log.Info().Uint64("epoch", view.Epoch).Int("members", len(view.Members)).Int("active", view.Active().Len()).
			Strs("changes", changes(old, view)).Msg("new view")
	})
}

func changes(old, view *membership.View) (list []string) {
	if old == nil {
		return nil
	}
	for _, m := range view.Members {
		switch p, known := old.Find(m.ID); {
		case !known:
			list = append(list, m.Name+" joined")
		case m.Active && m.Run != old.Members[p].Run:
			list = append(list, m.Name+" is active")
		case !m.Active && old.Members[p].Active:
			list = append(list, m.Name+" is down")
		}
	}
	for _, m := range old.Members {
		if _, stays := view.Find(m.ID); !stays {
			list = append(list, m.Name+" was removed")
		}
	}
	if view.Lease != old.Lease || view.Algorithm != old.Algorithm {
		list = append(list, "the lease is "+view.Lease.String()+" and the algorithm "+view.Algorithm)
	}
	return list
}

// logHealthLocked logs when the node can grant locks, and each new reason that it cannot.
func (n *Node) logHealthLocked(now clock.Time) {
	problem, _ := n.site.Problem(now)
	starting := problem != "" && now.Sub(n.started) < time.Second
	if problem == n.problem && n.healthLogged || starting || n.site.Wish() != membership.Serve {
		return
	}
	n.problem, n.healthLogged = problem, true
	n.later(func() {
		if problem == "" {
			n.log.Info().Msg("ready to grant locks")
		} else {
			n.log.Warn().Str("reason", problem).Msg("cannot grant locks")
		}
	})
}

func (n *Node) logRunLocked(t *ticket, outcome ipc.Outcome, held time.Duration) {
	r, token, uid, result, kept := t.Request, t.Token, t.session.uid, outcome.String(), t.State == core.Kept
	if t.lost {
		result = "lost"
	}
	n.later(func() {
		n.log.Info().Str("lock", r.Name).Str("user", userName(uid)).Str("command", ipc.ProgramName(r.Program)).
			Uint64("token", token).Stringer("duration", held.Round(time.Microsecond)).Str("outcome", result).Bool("kept", kept).
			Msg("run finished")
	})
}

var userNames sync.Map

func userName(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	name := strconv.Itoa(uid)
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	}
	userNames.Store(uid, name)
	return name
}
