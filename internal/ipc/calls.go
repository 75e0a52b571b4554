package ipc

// Call is an operator's question or order. The method decides which of the
// other fields count.
type Call struct {
	Method    Method  `json:"method"`
	Name      string  `json:"name,omitempty"`
	Timeout   float64 `json:"timeout_seconds,omitempty"`
	Lease     float64 `json:"lease_seconds,omitempty"`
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
