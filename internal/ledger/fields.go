package ledger

import (
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
)

// The encoding of records and heads serves both the wire and the disk. Each struct
// is a [frame.Record], so it can grow at its end.

// Fields writes or reads the message.
func (m *Message) Fields(c *frame.Codec) {
	frame.Enum(c, &m.Kind, Kinds)
	frame.Uint(c, &m.Epoch)
	switch m.Kind {
	case Hello:
		stampFields(c, &m.Stamp)
		frame.Uint(c, &m.Time)
	case Fetch:
		frame.Uint(c, &m.Number)
		stampFields(c, &m.Stamp)
		keyFields(c, &m.After)
		frame.Uint(c, &m.Applied)
	case Piece:
		m.pieceFields(c)
	case Propose:
		required(c, &m.Batch, batchFields)
	case Accept:
		stampFields(c, &m.Stamp)
		c.Bool(&m.Stored)
	case Commit:
		frame.Uint(c, &m.Applied)
	case Ask:
		frame.Uint(c, &m.Call)
		frame.Uint(c, &m.Number)
		required(c, &m.Request, requestFields)
	case Tell:
		frame.Uint(c, &m.Call)
		frame.Uint(c, &m.Number)
		frame.Record(c, &m.Answer, answerFields)
	}
}

func (m *Message) pieceFields(c *frame.Codec) {
	frame.Uint(c, &m.Number)
	c.Bool(&m.Whole)
	if m.Whole {
		frame.Slice(c, &m.Records, maxBatch/emptyTermsSize, func(c *frame.Codec, r **Record) { required(c, r, recordFields) })
	} else {
		frame.Slice(c, &m.Batches, maxBatch/emptyBatchSize, func(c *frame.Codec, b **Batch) { required(c, b, batchFields) })
	}
	optional(c, &m.Head, headFields)
}

// Fields writes or reads the record.
func (r *Record) Fields(c *frame.Codec) { frame.Record(c, r, recordFields) }

// Fields writes or reads the head.
func (h *Head) Fields(c *frame.Codec) { frame.Record(c, h, headFields) }

func required[T any](c *frame.Codec, p **T, fields func(*frame.Codec, *T)) {
	if c.Reading() {
		*p = new(T)
	}
	frame.Record(c, *p, fields)
}

func optional[T any](c *frame.Codec, p **T, fields func(*frame.Codec, *T)) {
	present := *p != nil
	c.Bool(&present)
	if present {
		required(c, p, fields)
	}
}

func stampFields(c *frame.Codec, s *Stamp) {
	frame.Uint(c, &s.Era)
	frame.Uint(c, &s.Applied)
	frame.Uint(c, &s.Proposed)
}

func keyFields(c *frame.Codec, k *Key) {
	c.String(&k.Name, maxText)
	c.String(&k.Owner, maxText)
}

func revisionFields(c *frame.Codec, r *Revision) {
	frame.Uint(c, &r.Epoch)
	frame.Uint(c, &r.Batch)
}

func headFields(c *frame.Codec, h *Head) {
	frame.Uint(c, &h.Era)
	frame.Uint(c, &h.Applied)
	frame.Uint(c, &h.Epoch)
	frame.Uint(c, &h.Time)
	frame.Uint(c, &h.Proposed)
	optional(c, &h.Pending, batchFields)
}

func batchFields(c *frame.Codec, b *Batch) {
	frame.Uint(c, &b.Number)
	frame.Uint(c, &b.Epoch)
	frame.Uint(c, &b.Time)
	frame.Slice(c, &b.Changes, maxBatch/emptyKeySize, changeFields)
}

func changeFields(c *frame.Codec, change *Change) {
	optional(c, &change.Record, recordFields)
	switch r := change.Record; {
	case r == nil:
		keyFields(c, &change.Key)
	case c.Reading() && len(r.Names) > 0:
		change.Key = r.Key()
	}
}

func recordFields(c *frame.Codec, r *Record) {
	frame.Record(c, &r.Terms, termsFields)
	revisionFields(c, &r.Revision)
	c.Bool(&r.Firm)
	c.Bool(&r.Open)
	frame.Uint(c, &r.Expiry)
	frame.Uint(c, &r.GraceExpiry)
	frame.Enum(c, &r.Outcome, outcomes)
	frame.Uint(c, &r.Starts)
	c.String(&r.Starter, maxText)
	checkRead(c, r.check)
}

func termsFields(c *frame.Codec, t *Terms) {
	frame.Slice(c, &t.Names, maxNames, func(c *frame.Codec, name *string) { c.String(name, maxText) })
	c.String(&t.Owner, maxText)
	frame.Enum(c, &t.Mode, lock.Shared+1)
	frame.Uint(c, &t.Limit)
	frame.Uint(c, &t.Slot)
	frame.Uint(c, &t.Token)
	frame.Uint(c, &t.TTL)
	frame.Uint(c, &t.Grace)
	frame.Uint(c, &t.Lessee.ID)
	frame.Uint(c, &t.Lessee.Incarnation.Start)
	frame.Uint(c, &t.Lessee.Incarnation.Nonce)
	frame.Uint(c, &t.Lessee.Incarnation.N)
	frame.Uint(c, &t.Attempt)
	c.String(&t.Identity, maxText)
	c.String(&t.Member, maxText)
	c.String(&t.Host, maxText)
	c.String(&t.User, maxText)
	c.String(&t.Program, maxText)
	c.String(&t.Label, maxText)
	frame.Uint(c, &t.PID)
	frame.Uint(c, &t.Made)
}

func requestFields(c *frame.Codec, r *Request) {
	frame.Enum(c, &r.Op, ops)
	frame.Record(c, &r.Terms, termsFields)
	c.Bool(&r.Admin)
	c.Bool(&r.OnFailure)
	c.String(&r.Period.Name, maxText)
	frame.Uint(c, &r.Period.Length)
	frame.Uint(c, &r.Period.Number)
	frame.Uint(c, &r.Attempts)
	revisionFields(c, &r.Revision)
	frame.Enum(c, &r.Outcome, outcomes)
	checkRead(c, r.check)
}

func answerFields(c *frame.Codec, a *Answer) {
	frame.Enum(c, &a.Result, results)
	revisionFields(c, &a.Revision)
	frame.Uint(c, &a.Token)
	frame.Uint(c, &a.Slot)
	frame.Uint(c, &a.Left)
	frame.Uint(c, &a.Starts)
}

func checkRead(c *frame.Codec, check func() error) {
	if !c.Reading() {
		return
	}
	if err := check(); err != nil {
		c.Failf("%w", err)
	}
}
