package node

import (
	"fmt"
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
		Name: n.name, Address: n.Addr(), Coordinator: n.site.Coordinator(), CanStop: n.site.Members.CanStop(now),
		Clients: len(n.sessions), Heartbeats: n.heartbeats, Sent: map[string]uint64{},
	}
	s.Problem, s.WaitingFor = n.site.Problem(now)
	if n.view == nil && n.joinErr != nil {
		s.Problem += ": " + strings.ReplaceAll(n.joinErr.Error(), "\n", "; ")
	}
	if n.listener != nil {
		if err := n.listener.Err(); err != nil {
			s.Problem = joinProblems("clients cannot reach the socket: "+err.Error(), s.Problem)
		}
	}
	if s.Problem != "" && n.view != nil && n.view.EpochsLeft() == 0 {
		s.Problem = joinProblems(membership.ErrNoEpochs.Error(), s.Problem)
	}
	s.Ready = s.Problem == ""
	s.Held, s.Waiting = n.site.Counts()
	s.Ledger = n.ledgerStatusLocked()
	for kind, count := range n.sent {
		if !lock.Kind(kind).IsAccount() {
			s.Sent[lock.Kind(kind).String()] = count
		}
	}
	if n.diskErr != nil {
		s.DiskError = n.diskErr.Error()
	}
	if v := n.view; v != nil {
		timing := v.Timing()
		s.Cluster, s.Epoch, s.Algorithm = v.Cluster.String(), v.Epoch, v.Algorithm
		s.Members, s.Active = len(v.Members), v.Active().Minus(n.site.Members.Missing(now)).Len()
		s.Lease, s.Outage, s.Grace = inSeconds(v.Lease), inSeconds(timing.Outage()), inSeconds(timing.Grace())
		s.LeaseLeft = inSeconds(max(0, n.site.Members.LeaseEnd().Sub(now)))
		s.EpochsLeft, s.EpochWarning = v.EpochsLeft(), epochWarning(v)
		s.Suspended = v.LesseeNames(v.Suspended())
		s.Barred, s.BarredNames = n.site.Barred()
		s.FailingDisks = v.Names(n.site.Members.FailingDisks())
		_, s.Admitted = n.site.Members.Self()
	}
	return s
}

// statusFor returns the status as one client may see it.
func (n *Node) statusFor(s *session) client.Status {
	status := n.status()
	status.BarredNames = slices.DeleteFunc(status.BarredNames, func(name string) bool { return !s.sees(name) })
	if s.key != nil {
		status.Key = s.key.String()
	}
	if s.viaAgent {
		status.ClientAgent, status.CanStop = s.Host, true
	}
	return status
}

func joinProblems(first, second string) string {
	if second == "" {
		return first
	}
	return first + "; " + second
}

// epochWarning is empty while a cluster has plenty of epochs.
func epochWarning(v *membership.View) string {
	const remedy = "found a new cluster, whose tokens start low again"
	switch {
	case v.EpochsLeft() == 0:
		return fmt.Sprintf("%v, so no member can join, restart or be taken down; %s", membership.ErrNoEpochs, remedy)
	case v.IsShortOfEpochs():
		return fmt.Sprintf("the cluster has %d epochs left, and each new view takes one; before they run out, %s", v.EpochsLeft(), remedy)
	}
	return ""
}

func (n *Node) members() []client.Member {
	members, links := []client.Member{}, n.mesh.Links()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.view == nil {
		return members
	}
	machine := n.site.Members
	missing, failing := machine.Missing(boottime.Now()), machine.FailingDisks()
	for i, m := range n.view.Members {
		member := client.Member{Name: m.Name, Address: m.Addr, State: m.State.String(), Link: "none", DiskFailing: failing.Has(lock.Peer(i))}
		// Without a majority no view can take the dead down.
		if missing.Has(lock.Peer(i)) {
			member.State = "silent"
		}
		member.Predecessors = n.view.PredecessorsOf(m.ID)
		switch link, linked := links[m.ID]; {
		case m.ID == machine.ID():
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
