// Package core is all of a node's logic as one pure state machine: it serves
// clients' sessions, runs a lock algorithm among the active members of each view,
// and lets clients hold locks only under the node's lease. The agent and the
// simulator both drive it.
//
// A request arrives in a session (session.go) and becomes a claim (claim.go),
// which takes its steps (steps.go) in the algorithm (algorithm.go), and keeps out of
// what a suspended member or the ledger (ledger.go) may hold (bar.go).
// A lock can move here from another node
// (adopt.go), and away again (moved.go). Whatever the caller must do about it comes out as one [Output].
package core

import (
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Now is a reading of both of a node's clocks.
type Now struct {
	Lease clock.Time
	// Micros is the wall clock. It lines up waiters across hosts; nothing
	// breaks if it is wrong.
	Micros uint64
}

// Site is the state of one node. Call [Site.Take] after each event or batch of events.
type Site struct {
	// Members may be read freely. Change it only within Update.
	Members *membership.Machine
	// Ledger may be read freely too, and asked what is unsaved.
	Ledger *ledger.Machine

	now Now
	out Output

	// The membership machine, as last followed.
	view        *membership.View
	incarnation membership.Incarnation
	open        bool // clients may enter
	wish        membership.Wish
	evicting    bool // a drain has run out, so no more locks are taken over

	// The lock algorithm's instance for that view.
	algorithm     lock.Algorithm
	algorithmName string
	group         lock.Group
	decided       lock.Output
	maxCounter    uint32
	early         []Message // from a view that has not reached this node yet

	claims      list.List[Claim] // in order of arrival
	tries       list.List[Claim] // those that wait and have a deadline
	deadlines   deadlines
	lastClaim   uint64
	counts      [states]int
	turns       int // placeholders that have been granted
	working     int // the claims that a client may be working under
	unresumable int // those of them whose client cannot resume
	load        load
	// The last claim to end is used again once the caller has seen the output,
	// which gives an embedded node about a quarter more locks of one name.
	ended, spare *Claim

	slots slots

	users       ledgerUsers
	ledgerEpoch uint64 // as last given to Members

	// Locks that move between nodes.
	sessions                map[uint64][]*Session // by the client's secret id, while open or relied on
	adopting, lapsed, spent list.List[Claim]
	lastTag                 uint32
	voids                   voids
	restart                 restart

	remote      list.List[Session] // those that may have claims
	remoteDueAt clock.Time
	wasFit      bool

	// What the other lessees may be using. Only an active node keeps track.
	lists     []useList // by position in the view
	suspended lock.Set
	accounts  accounts
	barred    list.List[Claim]

	// The peers that have been asked for something since the last probe.
	asked   lock.Set
	probeAt clock.Time
}

// New returns a site. Only tests set maxCounter below lock.MaxCounter.
func New(members *membership.Machine, records *ledger.Machine, maxCounter uint32, now Now) *Site {
	s := &Site{Members: members, Ledger: records, maxCounter: maxCounter, incarnation: members.Incarnation(), slots: newSlots(), now: now, probeAt: clock.Never}
	s.sessions, s.voids.of = map[uint64][]*Session{}, map[Hold]void{}
	s.users = ledgerUsers{calls: map[uint64]*Claim{}, atDoor: byName{}, owners: byName{}}
	s.ledgerEpoch = records.Epoch()
	members.SetLedgerEpoch(s.ledgerEpoch)
	s.restartAlgorithm()
	s.Tick(now)
	return s
}

// Tick lets time pass.
func (s *Site) Tick(now Now) {
	if now.Lease >= s.probeAt {
		if s.counts[Waiting]+s.counts[Adopting] > 0 {
			s.Members.Probe(s.asked, now.Lease)
		}
		s.asked, s.probeAt = lock.Set{}, clock.Never
	}
	s.Ledger.Tick(now.Lease)
	s.Update(now, (*membership.Machine).Tick)
}

// Update applies a change to the membership machine, and follows its effects.
func (s *Site) Update(now Now, change func(*membership.Machine, clock.Time)) {
	s.now = now
	s.Members.SetLoad(s.load.locks)
	change(s.Members, now.Lease)
	s.follow()
}

// begin starts each event that can lead to a grant with a look at the lease. A
// timer would not do: it can fire late, as it does after a suspend.
func (s *Site) begin(now Now) {
	s.now = now
	if s.open && !s.mayGrant() {
		s.Tick(now)
	}
}

// finish ends each event.
func (s *Site) finish() {
	s.collect()
	s.followLedger()
	if s.algorithm.Counter() >= s.maxCounter-s.maxCounter/4 && s.Members.Participates() {
		s.Members.NeedView(s.now.Lease)
	}
	if s.wish != s.Members.Wish() && (s.isDrained() || s.wish == membership.Serve) {
		s.Members.SetWish(s.wish, s.now.Lease)
	}
	s.stepAsideIfDrained()
	if s.view != s.Members.View() || s.incarnation != s.Members.Incarnation() {
		s.follow()
	}
}

// follow brings locks in line with the view, the incarnation and the lease.
func (s *Site) follow() {
	ended := s.incarnation != s.Members.Incarnation()
	if s.open && (ended || !s.mayGrant()) {
		s.allow(false)
	}
	if ended {
		s.incarnation = s.Members.Incarnation()
		for _, c := range slices.Collect(s.claims.All()) {
			s.revoke(c, "this node's lease ended")
			s.startOver(c)
		}
	}
	if s.view != s.Members.View() {
		s.freeSpent()
		if s.lists == nil && s.Members.Participates() {
			s.doubtWaiters()
		}
		if s.Members.IsSuspended() { // a waiter must not keep others out of what it has taken on its way
			for _, c := range slices.Collect(s.claims.All()) {
				s.startOver(c)
			}
		}
		s.restartAlgorithm()
	}
	if !s.open && s.mayGrant() {
		s.allow(true)
		s.liftBars()
		s.confirmAll()
	}
	s.sweep()
	s.giveAccounts()
	s.finish()
}

func (s *Site) allow(open bool) {
	s.open = open
	s.algorithm.Allow(open)
	s.collect()
}

// mayGrant reports whether a new holder would have its full lease, or at least time to renew it.
func (s *Site) mayGrant() bool { return s.hasLease() && !s.Members.IsWaking() }

// isUp reports whether clients may enter, or will in a round trip as the node wakes from a rest.
func (s *Site) isUp() bool { return s.open || s.Members.IsWaking() && s.hasLease() }

func (s *Site) hasLease() bool {
	end := s.Members.LeaseEnd()
	if end == 0 || !s.Members.Participates() {
		return false
	}
	t := s.Members.View().Timing()
	return end.Sub(s.now.Lease) > t.Margin()+t.Grace()+t.Beat()
}
