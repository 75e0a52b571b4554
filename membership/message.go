package membership

import (
	"cmp"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// Kind tells membership messages apart. The numbers are part of the wire protocol.
type Kind uint8

const (
	Heartbeat Kind = iota // Sent, Report
	Ack                   // Sent as it came, Stored, Bound; Incarnation, if that incarnation's lease is extended
	Announce              // View: the newest that the sender knows
	Prepare               // Ballot; Incarnations to withdraw from
	Promise               // Ballot; Incarnations withdrawn from; Prior and View if one was accepted
	Accept                // Ballot, View
	Accepted              // Ballot
	Outbid                // Ballot: the higher one
	Doubt                 // Incarnations: the members that the sender finds slow to answer

	Kinds = iota
)

// IsAnswer reports whether the REPLY handler takes this kind.
func (k Kind) IsAnswer() bool { return k == Ack || k == Promise || k == Accepted || k == Outbid }

// Message passes between machines. Any may be lost, delayed or repeated. Sets
// of peers are positions in the view of the message's epoch.
type Message struct {
	Kind        Kind
	Epoch       uint64
	Stored      uint64 // the epoch that the sender has on disk
	Sent        clock.Time
	Incarnation Incarnation
	Report      *Report
	Bound       bool // the sender has accepted a successor of its view

	Ballot, Prior Ballot
	Incarnations  lock.Set
	View          *View
}

// Envelope is a message and its addressee.
type Envelope struct {
	To ID
	Message
}

// Wish is the place that a node wants in the view.
type Wish uint8

const (
	Serve Wish = iota // to be a member, and active
	Stop              // to be down
	Leave             // to be no member

	Wishes = iota
)

// Report is what a node says of itself in its heartbeats. The next view is a
// function of the reports, so any member can propose it.
type Report struct {
	Name, Addr  string
	Incarnation Incarnation
	Wish        Wish
	Ended       Incarnation // its incarnation in the view, if it consents to that incarnation's end
	Eligible    bool        // it reaches a majority, and its process is in its Lineage on disk
	ReachesAll  bool        // it has two-way contact with every active member
	NeedsView   bool        // any new view will do
	Expired     lock.Set    // the lessees that it would withdraw from
	DiskFailing bool        // it cannot store a vote
	Speaks      Version     // the highest
	StepsAside  bool        // it asks to be suspended

	Accused    lock.Set // the members that have stopped answering it
	Unlinked   lock.Set // the active ones among them that no relay has reached either
	Distrusted lock.Set // the other members that it is too soon to reinstate
	Connects   bool     // it has made a new connection since about when it accused one
	Load       uint32   // the locks that it holds or waits for, in thousands
}

// Ballot numbers a Paxos proposal. The proposer's start makes it unique without
// a write to disk.
type Ballot struct {
	Round    uint64 `json:"round"`
	Proposer ID     `json:"proposer,string"`
	Start    uint32 `json:"start"`
}

func (b Ballot) less(o Ballot) bool {
	return cmp.Or(cmp.Compare(b.Round, o.Round), cmp.Compare(b.Proposer, o.Proposer), cmp.Compare(b.Start, o.Start)) < 0
}

// State is what a node keeps on disk.
type State struct {
	ID      ID      `json:"id,string"`
	Name    string  `json:"name"`
	Starts  uint32  `json:"starts"`
	Lineage Lineage `json:"lineage"`
	// Ended is an incarnation that stopped cleanly, which a later process may say for it.
	Ended Incarnation `json:"ended,omitzero"`
	View  *View       `json:"view,omitempty"` // nil until the node has heard from a cluster
	Vote  Vote        `json:"vote,omitzero"`
	// Agreed is the first view of a cluster that the node has agreed to found, until it has a view.
	Agreed *View `json:"agreed,omitempty"`
}

// Vote is a member's part in choosing the successor of its view.
type Vote struct {
	Promised  Ballot   `json:"promised"`
	Withdrawn lock.Set `json:"withdrawn"` // incarnations that it will not acknowledge again in this epoch
	Accepted  Ballot   `json:"accepted,omitzero"`
	Value     *View    `json:"value,omitempty"`
}
