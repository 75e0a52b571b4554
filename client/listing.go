package client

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
