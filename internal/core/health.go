package core

import (
	"fmt"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// DefaultLease is the lease of a new cluster.
const DefaultLease = 5 * time.Second

func (s *Site) timing() membership.Timing {
	if s.view == nil {
		return membership.Timing{Lease: DefaultLease}
	}
	return s.view.Timing()
}

// troubled reports whether a free lock might not be granted now.
func (s *Site) troubled() bool { return s.isStuck() || !s.Ledger.InStep() }

// isStuck is troubled, but for the ledger, which is out of step for a moment in every view.
func (s *Site) isStuck() bool {
	return !s.isUp() || s.wish != membership.Serve || !s.Members.Missing(s.now.Lease).Empty()
}

// Problem says why the node cannot grant locks, and which members it is
// waiting for. It is empty if the node can.
func (s *Site) Problem(now clock.Time) (problem string, waitingFor []string) {
	v := s.view
	if v == nil {
		return "this node has not joined a cluster yet", []string{}
	}
	reached := s.Members.Reached(now)
	_, isMember := s.Members.Self()
	silent := v.Names(s.Members.Missing(now))
	switch {
	case s.wish == membership.Leave:
		return leaving, []string{}
	case s.wish == membership.Stop:
		return "this node is stopping", []string{}
	case reached.Len() < v.Majority():
		missing := v.Names(lock.FirstPeers(len(v.Members)).Minus(reached))
		return fmt.Sprintf("no majority: this node reaches %d of %d members and needs %d; waiting for %s",
			reached.Len(), len(v.Members), v.Majority(), strings.Join(missing, ", ")), missing
	case s.Members.IsSuspended():
		return "this node is suspended, until every active member has heard from it promptly for a while", silent
	case !s.unknown().Empty():
		unknown := v.LesseeNames(s.unknown())
		return fmt.Sprintf("%s is suspended and may hold any lock; locks wait for an answer, or for its lease to end (%v)",
			strings.Join(unknown, ", "), v.Lease), unknown
	case len(silent) > 0:
		return fmt.Sprintf("%s went silent or restarted; locks wait for an answer, or for it to be suspended",
			strings.Join(silent, ", ")), silent
	case !isMember:
		return "this node is waiting to be admitted", silent
	case v.Recovered:
		return "the cluster was recovered, and is waiting for all earlier leases to end", silent
	case v.Lessees().Has(s.self()) && !s.Members.Participates():
		return "this node restarted, and is waiting for its last process's lease to end", silent
	case !s.isUp():
		return "this node is waiting for a lease", silent
	case v.Active().Len() < v.Majority():
		return fmt.Sprintf("only %d of %d members are active, and locks need %d", v.Active().Len(), len(v.Members), v.Majority()), silent
	case s.Ledger.AwaitsSurvivors():
		absent := v.Names(lock.FirstPeers(len(v.Members)).Minus(v.Active()))
		return fmt.Sprintf("the cluster was recovered, and waits for %s, which may have the newest holds; if it is gone for good, run `ralock recover` again",
			strings.Join(absent, ", ")), absent
	case !s.Ledger.InStep():
		return "this node is bringing its copy of the ledger up to date", silent
	}
	return "", silent
}

// Coordinator returns the name of the coordinator, if the algorithm has one.
func (s *Site) Coordinator() string {
	if s.view == nil {
		return ""
	}
	if p, ok := s.view.Find(s.view.Coordinator); ok {
		return s.view.Members[p].Name
	}
	return ""
}

func (s *Site) self() lock.Peer {
	p, _ := s.Members.Self()
	return p
}
