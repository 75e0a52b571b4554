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
	"errors"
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
func (i Incarnation) SameProcess(o Incarnation) bool { return i.Start == o.Start && i.Nonce == o.Nonce }

// After reports whether i is a later incarnation than o.
func (i Incarnation) After(o Incarnation) bool {
	return i.Start > o.Start || i.SameProcess(o) && i.N > o.N
}

// MemberState is a member's part in the lock algorithm. Every member votes,
// whatever its state. The numbers are part of the wire protocol.
//
//	Down       -> Active     it offers a new incarnation
//	Active     -> Suspended  a majority finds it silent
//	Suspended  -> Active     it is heard again, or a new process takes its place
//	any        -> Down       it consents, or its lease has ended
type MemberState uint8

const (
	Down      MemberState = iota // it has no lease, and nobody asks it for locks
	Active                       // its incarnation may hold locks, and must answer requests
	Suspended                    // its incarnation may hold the locks that it had, and nobody asks it

	MemberStates = iota
)

var stateNames = [MemberStates]string{Down: "down", Active: "active", Suspended: "suspended"}

func (s MemberState) String() string { return stateNames[s] }

// MarshalText returns the state's name.
func (s MemberState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *MemberState) UnmarshalText(name []byte) error {
	i := slices.Index(stateNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("a member cannot be %q", name)
	}
	*s = MemberState(i)
	return nil
}

// Member is a voter. The lock algorithm runs among those that are active.
type Member struct {
	ID          ID          `json:"id,string"`
	Name        string      `json:"name"`
	Addr        string      `json:"address"`
	State       MemberState `json:"state"`
	Incarnation Incarnation `json:"incarnation"` // the active or suspended one, or else the last
	Speaks      Version     `json:"speaks"`      // the highest version of that incarnation
}

// Removal is what a view remembers of a former member, to tell if it comes back as a copy.
type Removal struct {
	ID          ID          `json:"id,string"`
	Incarnation Incarnation `json:"incarnation"`
}

// Version numbers the protocol between agents. An addition that older agents
// can ignore, and drop when they pass a view on, needs no new version. Any other
// raises MaxVersion, and is used only once View.Version has reached it.
type Version uint32

// The versions that this build speaks.
const (
	MinVersion Version = 3
	MaxVersion Version = 3
)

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
	// Predecessors are the suspended incarnations of members that have since
	// restarted. Their holders may still be working.
	Predecessors []Lessee `json:"predecessors,omitempty"`
	// Coordinator is an active member if the algorithm is Central, and otherwise 0.
	Coordinator ID `json:"coordinator,string,omitempty"`
	// Vacancy says that a member was removed for a newcomer, who is yet to be admitted.
	Vacancy bool      `json:"vacancy,omitempty"`
	Removed []Removal `json:"removed,omitempty"` // the latest last
	// Since is the epoch of the last change of members, and Era that of the last
	// recovery, which is such a change too. Each is 0 if there has been none.
	Since uint64 `json:"since,omitempty"`
	Era   uint64 `json:"era,omitempty"`
	// Version is spoken by every member, and never falls. It is 0 until all have been active.
	Version Version `json:"version"`
}

// Central is the name of the algorithm that has a coordinator.
const Central = "central"

// Limits on a view.
const (
	MinLease = time.Second
	MaxLease = 10 * time.Minute
	// MaxText bounds a member's name and its address.
	MaxText = 255
	// MaxRemoved bounds the former members that a view remembers.
	MaxRemoved = lock.MaxPeers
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
func (v *View) Active() lock.Set { return v.InState(Active) }

// InState returns the members that are in a state.
func (v *View) InState(state MemberState) (members lock.Set) {
	for i := range v.Members {
		if v.Members[i].State == state {
			members.Add(lock.Peer(i))
		}
	}
	return members
}

// lastIncarnation returns that of a member or a former one, and otherwise zero.
func (v *View) lastIncarnation(id ID) Incarnation {
	if p, ok := v.Find(id); ok {
		return v.Members[p].Incarnation
	}
	for _, r := range v.Removed {
		if r.ID == id {
			return r.Incarnation
		}
	}
	return Incarnation{}
}

// ErrNoEpochs says that no further view can be made. The epoch is the high part
// of every token, so it cannot start again.
var ErrNoEpochs = errors.New("the cluster has run out of epochs")

// EpochsLeft returns how many more views the cluster can have.
func (v *View) EpochsLeft() uint64 { return lock.MaxEpoch - v.Epoch }

// IsShortOfEpochs reports whether three quarters of the epochs are used.
func (v *View) IsShortOfEpochs() bool { return v.EpochsLeft() <= lock.MaxEpoch/4 }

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
	case len(v.Members)+len(v.Predecessors) > lock.MaxPeers:
		return fmt.Errorf("a view cannot have %d predecessors", len(v.Predecessors))
	case v.Since > v.Epoch || v.Era > v.Since:
		return fmt.Errorf("epoch %d cannot follow a change of members in %d and a recovery in %d", v.Epoch, v.Since, v.Era)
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
	next.Members, next.Removed = slices.Clone(v.Members), slices.Clone(v.Removed)
	next.Predecessors = slices.Clone(v.Predecessors)
	return &next
}
