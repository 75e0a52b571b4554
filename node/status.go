package node

import (
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

func (n *Node) status() client.Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := boottime.Now()
	s := client.Status{
		Name: n.name, Address: n.Addr(), Coordinator: n.site.Coordinator(), CanStop: true,
		Clients: len(n.sessions), Heartbeats: n.heartbeats, Sent: map[string]uint64{},
	}
	s.Problem, s.WaitingFor = n.site.Problem(now)
	if n.view == nil && n.joinErr != nil {
		s.Problem += ": " + strings.ReplaceAll(n.joinErr.Error(), "\n", "; ")
	}
	s.Ready = s.Problem == ""
	s.Held, s.Waiting = n.site.Counts()
	for kind, count := range n.sent {
		s.Sent[lock.Kind(kind).String()] = count
	}
	if n.diskErr != nil {
		s.DiskError = n.diskErr.Error()
	}
	if v := n.view; v != nil {
		timing := v.Timing()
		s.Cluster, s.Epoch, s.Algorithm = v.Cluster.String(), v.Epoch, v.Algorithm
		s.Members, s.Active = len(v.Members), v.Active().Len()
		s.Lease, s.Outage, s.Grace = inSeconds(v.Lease), inSeconds(timing.Outage()), inSeconds(timing.Grace())
		s.LeaseLeft = inSeconds(max(0, n.site.Members.LeaseEnd().Sub(now)))
		if self, member := n.site.Members.Self(); member {
			others := v.Active().Minus(n.site.Members.Missing(now))
			others.Remove(self)
			s.CanStop = others.Len() >= v.Majority()
		}
	}
	return s
}

func (n *Node) members() []client.Member {
	n.mu.Lock()
	view, self := n.view, n.site.Members.ID()
	n.mu.Unlock()
	members, links := []client.Member{}, n.mesh.Links()
	if view == nil {
		view = &membership.View{}
	}
	for _, m := range view.Members {
		member := client.Member{Name: m.Name, Address: m.Addr, State: "down", Link: "none"}
		if m.Active {
			member.State = "active"
		}
		switch link, linked := links[m.ID]; {
		case m.ID == self:
			member.Link = "self"
		case link.Relayed:
			member.Link = "relayed"
		case linked:
			member.Link = "direct"
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b client.Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}

func inSeconds(d time.Duration) client.Seconds { return client.Seconds(d.Seconds()) }
