// Package membership decides who takes part in the lock algorithm.
//
// A majority agrees on each [View] by single-decree Paxos. A member may grant
// or hold locks only under a lease from a majority, and is taken out of the
// view only with its consent or once that lease must have ended. [Machine] is
// all of that as a pure state machine. Package gossip is memberlist, which finds
// addresses and reports failures, and decides nothing.
//
// This package is not a stable API.
package membership

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

// ID identifies a member, and is chosen at random with its data directory. A
// host with a wiped disk is therefore a new member.
type ID uint64

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Incarnation is one stretch of a member's life under an unbroken lease. A member's
// incarnations are ordered, and none becomes active twice.
type Incarnation struct {
	Start uint32 `json:"start"` // counts the starts from this data directory
	Nonce uint32 `json:"nonce"` // random for each start, which tells copies of a directory apart
	N     uint32 `json:"n"`     // counts the incarnations of this process
}

// SameProcess reports whether two incarnations belong to one start.
func (r Incarnation) SameProcess(o Incarnation) bool { return r.Start == o.Start && r.Nonce == o.Nonce }

// After reports whether r is a later incarnation than o.
func (r Incarnation) After(o Incarnation) bool {
	return r.Start > o.Start || r.SameProcess(o) && r.N > o.N
}

// Member is a voter. The lock algorithm runs among those that are active.
type Member struct {
	ID          ID          `json:"id,string"`
	Name        string      `json:"name"`
	Addr        string      `json:"address"`
	Active      bool        `json:"active"`
	Incarnation Incarnation `json:"run"` // the active incarnation, or else the last
}

// View is one agreed state of the cluster. It never changes once made.
type View struct {
	Cluster   ID            `json:"cluster,string"`
	Epoch     uint64        `json:"epoch"`
	Algorithm string        `json:"algorithm"`
	Lease     time.Duration `json:"lease_ns"`
	// Former is a longer lease that was in force before, for as long as a lease
	// of that length may still be running.
	Former time.Duration `json:"former_lease_ns,omitempty"`
	// Recovered marks a view that an operator imposed. Nobody consented to it,
	// so nobody becomes active until all earlier leases have ended.
	Recovered bool     `json:"recovered,omitempty"`
	Members   []Member `json:"members"` // sorted by ID; a member's index is its lock.Peer
}

// Limits on a view.
const (
	MinLease = time.Second
	MaxLease = 10 * time.Minute
	// MaxText bounds a member's name and its address.
	MaxText = 255
	// keptMembers is the size up to which members that are down keep their
	// vote. Above it they are removed, so that a fleet can shrink.
	keptMembers = 5
)

// Find returns the position of a member.
func (v *View) Find(id ID) (lock.Peer, bool) {
	for i := range v.Members {
		if v.Members[i].ID == id {
			return lock.Peer(i), true
		}
	}
	return 0, false
}

// Named returns the member with a name, or nil.
func (v *View) Named(name string) *Member {
	for i := range v.Members {
		if v.Members[i].Name == name {
			return &v.Members[i]
		}
	}
	return nil
}

// LongestLease returns the length of the longest lease that may be running.
func (v *View) LongestLease() time.Duration { return max(v.Lease, v.Former) }

// epoch is 0 for no view.
func (v *View) epoch() uint64 {
	if v == nil {
		return 0
	}
	return v.Epoch
}

// Majority returns how many members make one.
func (v *View) Majority() int { return len(v.Members)/2 + 1 }

// Active returns the members that are active.
func (v *View) Active() (active lock.Set) {
	for i := range v.Members {
		if v.Members[i].Active {
			active.Add(lock.Peer(i))
		}
	}
	return active
}

// Names returns the names of a set of members, sorted.
func (v *View) Names(set lock.Set) []string {
	names := []string{}
	for p := range set.All() {
		names = append(names, v.Members[p].Name)
	}
	slices.Sort(names)
	return names
}

// Check returns what is wrong with a view from a disk or a peer.
func (v *View) Check() error {
	switch {
	case v.Epoch == 0 || v.Epoch > lock.MaxEpoch:
		return fmt.Errorf("epoch %d is out of range", v.Epoch)
	case len(v.Members) == 0 || len(v.Members) > lock.MaxPeers:
		return fmt.Errorf("a view cannot have %d members", len(v.Members))
	case v.Former < 0 || v.Former > MaxLease:
		return fmt.Errorf("the former lease %v is out of range", v.Former)
	}
	for i := 1; i < len(v.Members); i++ {
		if v.Members[i-1].ID >= v.Members[i].ID {
			return fmt.Errorf("member %v is out of order", v.Members[i].ID)
		}
	}
	return CheckLease(v.Lease)
}

// CheckLease returns an error for a lease that is too short or too long.
func CheckLease(lease time.Duration) error {
	if lease < MinLease || lease > MaxLease {
		return fmt.Errorf("the lease must be from %v to %v, not %v", MinLease, MaxLease, lease)
	}
	return nil
}

// successor returns the next view, with nothing changed yet.
func (v *View) successor() *View {
	next := *v
	next.Epoch++
	next.Members = slices.Clone(v.Members)
	return &next
}

func (v *View) add(m Member) {
	at, _ := slices.BinarySearchFunc(v.Members, m.ID, func(m Member, id ID) int { return cmp.Compare(m.ID, id) })
	v.Members = slices.Insert(v.Members, at, m)
}

// SurvivesWithout reports whether, with a member removed, those who are active
// would still be a majority.
func (v *View) SurvivesWithout(p lock.Peer) bool {
	active := v.Active()
	active.Remove(p)
	return active.Len() > (len(v.Members)-1)/2
}
