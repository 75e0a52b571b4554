package core

import (
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// A remote client can choose its member, so it is told when this one is a bad choice.
// And its host can vanish without ending the connection, so it must keep in touch.

// Fit reports whether the node can take over locks and grant them, and means to go on.
func (s *Site) Fit() bool {
	return s.isUp() && s.wish == membership.Serve && !s.restart.wanted && s.Members.WasQuorate()
}

// Welcome returns the first event of a session.
func (s *Site) Welcome(session *Session) ipc.Event {
	session.told = s.standing(session)
	return ipc.Event{Kind: ipc.Welcome, ID: session.Version, Node: session.told}
}

func (s *Site) standing(session *Session) ipc.Node {
	node := ipc.Node{Version: session.Version, Remote: session.Remote, Unfit: session.Remote && !s.Fit()}
	if s.view != nil {
		node.Cluster = uint64(s.view.Cluster)
	}
	return node
}

// tellStanding brings a client up to date, if it is one that can resume.
func (s *Site) tellStanding(session *Session) {
	if session.clientID == 0 {
		return
	}
	if node := s.standing(session); node != session.told {
		session.told = node
		s.tell(session, ipc.Event{Kind: ipc.Standing, Node: node})
	}
}

func (s *Site) hear(session *Session) {
	session.heardAt = s.now.Lease
	if session.Remote && !session.remoteLink.Listed() {
		session.remoteLink.Value = session
		s.remote.Push(&session.remoteLink)
	}
	s.tellStanding(session)
}

// reviewRemote looks at the remote sessions that have claims: every beat, and when
// the node's fitness changes.
func (s *Site) reviewRemote() {
	fit := s.Fit()
	if fit == s.wasFit && s.now.Lease < s.remoteDueAt {
		return
	}
	s.wasFit, s.remoteDueAt = fit, s.now.Lease.Add(s.timing().Beat())
	for session := range s.remote.All() {
		switch {
		case len(session.claims) == 0:
			s.remote.Remove(&session.remoteLink)
		case s.hasVanished(session):
			s.drop(session, "this client has not renewed its lease")
		default:
			s.tellStanding(session)
		}
	}
}

// hasVanished reports whether a client has missed its renewals. A waiter is given up
// sooner than a holder, or it could be granted that holder's lock and keep it for another
// lease. One that cannot resume sends no renewals while it only waits.
func (s *Site) hasVanished(session *Session) bool {
	silence, lease := s.now.Lease.Sub(session.heardAt), s.timing().Lease
	if silence <= lease/2 {
		return false
	}
	for _, c := range session.claims {
		if c.State >= Adopting {
			return silence > lease && (session.clientID != 0 || s.now.Lease > session.promised)
		}
	}
	return session.clientID != 0
}
