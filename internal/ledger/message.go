package ledger

import "github.com/ralock/ralock/membership"

// Kind tells ledger messages apart. The numbers are part of the wire protocol.
type Kind uint8

const (
	Hello   Kind = iota // Stamp and Time, as they were when the view began
	Fetch               // asks for piece Number: Stamp, and After or Applied for how far the sender has got
	Piece               // piece Number: Records if Whole, or else Batches; Head with the last
	Propose             // Batch, which also commits the one before it
	Accept              // Stamp, and whether that is Stored
	Commit              // Applied
	Ask                 // Request, under the sender's Call and the Number of this sending
	Tell                // Answer, to that sending

	Kinds = iota
)

// IsAnswer reports whether the REPLY handler takes this kind.
func (k Kind) IsAnswer() bool { return k == Piece || k == Accept || k == Tell }

// Message passes between machines. Those to one peer must keep their order, and
// be lost only with a connection. A receiver changes nothing that one points to.
type Message struct {
	Kind  Kind
	Epoch uint64 // in which it counts

	Stamp   Stamp
	Time    Time
	Stored  bool
	Applied uint64
	Batch   *Batch

	Number  uint64
	After   Key
	Whole   bool
	Records []*Record
	Batches []*Batch
	Head    *Head

	Call    uint64
	Request *Request
	Answer  Answer
}

// Envelope is a message and its addressee, or its sender.
type Envelope struct {
	Peer membership.ID
	Message
}
