package node

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/membership"
)

// followLocked tells the mesh, the observer and the log of a new view or incarnation.
func (n *Node) followLocked() {
	members := n.site.Members
	if n.incarnation != members.Incarnation() && n.site.Wish() == membership.Serve {
		n.later(func() { n.log.Warn().Msg("this node's lease has ended, and with it its locks") })
	}
	n.incarnation = members.Incarnation()
	old, view := n.view, members.View()
	if old == view {
		return
	}
	n.view = view
	close(n.viewOutdated)
	n.viewOutdated = make(chan struct{})
	n.mesh.Follow(view)
	if n.config.Observer != nil && old != nil {
		n.config.Observer.ViewInstalled()
	}
	n.later(func() {
		n.log.Info().Uint64("epoch", view.Epoch).Int("members", len(view.Members)).Int("active", view.Active().Len()).
			Strs("changes", changes(old, view)).Msg("new view")
		if warning := epochWarning(view); warning != "" {
			n.log.Warn().Msg(warning)
		}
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
		case m.State == membership.Active && m.Incarnation != old.Members[p].Incarnation:
			list = append(list, m.Name+" is active")
		case m.State != old.Members[p].State:
			list = append(list, m.Name+" is "+m.State.String())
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
