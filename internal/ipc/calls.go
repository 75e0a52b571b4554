package ipc

import "time"

// Call is an operator's question or order. The method decides which of the
// other fields count.
type Call struct {
	Method    Method  `json:"method"`
	Name      string  `json:"name,omitempty"`
	Timeout   Seconds `json:"timeout_seconds,omitempty"`
	Lease     Seconds `json:"lease_seconds,omitempty"`
	Algorithm string  `json:"algorithm,omitempty"`
}

// Method names a call.
type Method string

const (
	CallSync        Method = "sync" // answers once all earlier commands are handled
	CallStatus      Method = "status"
	CallMembers     Method = "members"
	CallLocks       Method = "locks"
	CallBreak       Method = "break"
	CallLeave       Method = "leave"
	CallForceLeave  Method = "force-leave"
	CallRecover     Method = "recover"
	CallReconfigure Method = "reconfigure"
)

// Seconds is a duration as JSON shows it.
type Seconds float64

// InSeconds converts d.
func InSeconds(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Duration converts s, to the microsecond.
func (s Seconds) Duration() time.Duration {
	return time.Duration(float64(s) * float64(time.Second)).Round(time.Microsecond)
}

// Status is how one node stands.
type Status struct {
	Name        string `json:"name"`
	Address     string `json:"address"`
	Cluster     string `json:"cluster"`
	Epoch       uint64 `json:"epoch"`
	Algorithm   string `json:"algorithm"`
	Coordinator string `json:"coordinator,omitempty"`

	// Ready says that the node can grant locks; if not, Problem says why, and
	// WaitingFor names the members that it is waiting for.
	Ready      bool     `json:"ready"`
	Problem    string   `json:"problem,omitempty"`
	WaitingFor []string `json:"waiting_for"`
	// DiskError is set while the node cannot store its state, and so cannot vote.
	DiskError string `json:"disk_error,omitempty"`
	// CanStop says that the other members are a majority without this one.
	CanStop bool `json:"can_stop"`

	Members int `json:"members"`
	Active  int `json:"active"`

	Lease Seconds `json:"lease_seconds"`
	// LeaseLeft is what remains of this node's lease.
	LeaseLeft Seconds `json:"lease_left_seconds"`
	// Outage is the longest loss of the network that holders survive.
	Outage Seconds `json:"outage_seconds"`
	// Grace is the time that a holder has to clean up once told to stop.
	Grace Seconds `json:"grace_seconds"`

	Clients int `json:"clients"`
	Held    int `json:"held"`
	Waiting int `json:"waiting"`

	// Sent counts lock messages by kind. Heartbeats and gossip are left out.
	Sent map[string]uint64 `json:"sent"`
	// Heartbeats counts the heartbeats and acknowledgements sent.
	Heartbeats uint64 `json:"heartbeats_sent"`
}

// Member is one member of the cluster, as the answering node sees it.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	State   string `json:"state"` // "active" or "down"
	// Link is "self", "direct", "relayed" or "none".
	Link string `json:"link"`
}

// LockInfo is who holds one name and who waits for it.
type LockInfo struct {
	Name    string  `json:"name"`
	Holders []Claim `json:"holders"`
	Waiters []Claim `json:"waiters"` // in the order that they will enter
}

// Claim is a holder or a waiter.
type Claim struct {
	Host    string  `json:"host"`
	PID     int     `json:"pid"`
	User    string  `json:"user"`
	Command string  `json:"command"` // the program, without its arguments
	Mode    string  `json:"mode"`    // "exclusive", "shared" or "limit"
	Limit   int     `json:"limit,omitempty"`
	Age     Seconds `json:"age_seconds"` // since the grant, or since the wait began
	Token   uint64  `json:"token,omitempty"`
	// Kept is why the node holds a lock with no work under it: "hold-at-least",
	// "hold-on-failure", or "revoked" while its holder is given time to stop.
	Kept string `json:"kept,omitempty"`
	// WaitsFor names the hosts that a waiter is waiting for.
	WaitsFor []string `json:"waits_for,omitempty"`
}

// Survey is the state of locks across the cluster.
type Survey struct {
	Locks []LockInfo `json:"locks"` // sorted by name
	// Silent names the active members that did not answer, whose holders and
	// waiters are missing.
	Silent []string `json:"silent"`
}
