package ipc

import "cmp"

// Call is an operator's question or order. The method decides which of the
// other fields count.
type Call struct {
	Method    Method  `json:"method"`
	Name      string  `json:"name,omitempty"`
	Timeout   float64 `json:"timeout_seconds,omitempty"`
	Lease     float64 `json:"lease_seconds,omitempty"`
	Algorithm string  `json:"algorithm,omitempty"`

	// From version 2. An older agent ignores these fields.
	Prefix string `json:"prefix,omitempty"`
	Token  uint64 `json:"token,omitempty"`
	Host   string `json:"host,omitempty"`
	Owner  string `json:"owner,omitempty"`
	Call   uint64 `json:"call,omitempty"` // the id of an earlier call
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

	// From version 2.
	CallList    Method = "list"    // a stream of one listing
	CallWatch   Method = "watch"   // a stream of listings, one for each change
	CallMore    Method = "more"    // lets a stream send MoreParts more
	CallCancel  Method = "cancel"  // ends a stream
	CallRestart Method = "restart" // answers with a Restarting, and then by hanging up

	CallHistory Method = "history"
)

// Restarting is the one part of the answer to a restart, sent just before the exec.
type Restarting struct {
	Patience float64 `json:"patience_seconds"` // how long the new agent may take to be ready
}

const (
	// MaxCall bounds the text of a call.
	MaxCall = 16 << 10
	// A stream may send FirstParts before the client asks for more.
	FirstParts = 16
	MoreParts  = 8
)

// IsStream reports whether the answer comes as lines, at the client's pace.
func (m Method) IsStream() bool { return m == CallList || m == CallWatch }

// Version returns the oldest version of the protocol that can carry c.
func (c *Call) Version() uint64 {
	if c.Method.IsStream() || c.Method == CallHistory || c.Method == CallRestart || c.Prefix != "" || c.Token != 0 || c.Host != "" || c.Owner != "" || c.Call != 0 {
		return Version2
	}
	return Version1
}

// Check returns what is wrong with c's text fields, if anything.
func (c *Call) Check() error {
	return cmp.Or(checkText("lock name", c.Name, MaxName), checkText("prefix", c.Prefix, MaxName),
		checkText("host", c.Host, MaxName), checkText("owner", c.Owner, MaxOwner), checkText("algorithm", c.Algorithm, MaxProgram))
}
