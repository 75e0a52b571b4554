package client

import "time"

// Seconds is a duration as JSON shows it.
type Seconds float64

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

	// Key describes the client key that the question came with, if it came from another
	// host. ClientAgent names the client agent that passed it on, if one did. CanStop is
	// then about that agent, and true, since it has no vote. The rest is about the member.
	Key         string `json:"key,omitempty"`
	ClientAgent string `json:"client_agent,omitempty"`

	// Ready says that the node can grant locks; if not, Problem says why, and
	// WaitingFor names the members that it is waiting for.
	Ready      bool     `json:"ready"`
	Problem    string   `json:"problem,omitempty"`
	WaitingFor []string `json:"waiting_for"`
	// DiskError is set while the node cannot store its state, and so cannot vote.
	DiskError string `json:"disk_error,omitempty"`
	// FailingDisks names the members, this one included, that say so of themselves.
	FailingDisks []string `json:"failing_disks,omitempty"`
	// Admitted says that the node is a member.
	Admitted bool `json:"admitted"`
	// CanStop says that the node is a member, and that the others which are
	// active and can vote are a majority without it.
	CanStop bool `json:"can_stop"`

	Members int `json:"members"`
	// Active counts the members that are not down, suspended or silent.
	Active int `json:"active"`
	// Suspended names the members that take no part for now, or whose earlier
	// process does not, but that may hold locks. Barred counts this node's requests
	// that wait for them, and BarredNames has the first few of their names.
	Suspended   []string `json:"suspended,omitempty"`
	Barred      int      `json:"barred"`
	BarredNames []string `json:"barred_names,omitempty"`

	// EpochsLeft is how many more views the cluster can have. EpochWarning is set
	// from when three quarters are used, and says what to do.
	EpochsLeft   uint64 `json:"epochs_left"`
	EpochWarning string `json:"epoch_warning,omitempty"`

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

	// Ledger is how this node's copy of the durable holds stands.
	Ledger LedgerStatus `json:"ledger"`

	// Sent counts lock messages by kind. Heartbeats and gossip are left out.
	Sent map[string]uint64 `json:"sent"`
	// Heartbeats counts the heartbeats, acknowledgements and accounts sent.
	Heartbeats uint64 `json:"heartbeats_sent"`
}

// LedgerStatus is about the table of durable holds, which every member stores.
type LedgerStatus struct {
	// Holds counts each name of a set. Marks are the periods that are remembered.
	Holds int `json:"holds"`
	Marks int `json:"marks"`
	Bytes int `json:"bytes"`
	// Used is the share, from 0 to 1, of whichever limit on those three is nearest.
	Used float64 `json:"used"`
	// InStep says that the copy is up to date. Keeper names the member that puts
	// changes in order, if there is one, and Batches counts the times that it has.
	InStep  bool   `json:"in_step"`
	Keeper  string `json:"keeper,omitempty"`
	Batches uint64 `json:"batches"`
	// AwaitsSurvivors says that a recovery is held up by a member that was to survive it.
	AwaitsSurvivors bool `json:"awaits_survivors,omitempty"`
	// Waiting counts the changes that this node has asked for, and that are not committed yet.
	Waiting int `json:"waiting"`
	// Error is set while the node cannot store its copy.
	Error string `json:"error,omitempty"`
}

// Member is one member of the cluster, as the answering node sees it.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// State is "active", "suspended", "down", or "silent" for one that does not
	// answer and that no majority has suspended yet.
	State string `json:"state"`
	// Predecessors counts its earlier processes whose leases may not have ended.
	Predecessors int `json:"predecessors,omitempty"`
	// Link is "self", "direct", "relayed" or "none".
	Link string `json:"link"`
	// DiskFailing says that the member cannot store its state, and so cannot vote.
	DiskFailing bool `json:"disk_failing,omitempty"`
}
