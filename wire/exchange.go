package wire

import "github.com/ralock/ralock/internal/frame"

// Exchange is a question about a peer's holders and waiters, or its one answer.
// Package node defines both.
type Exchange struct {
	ID   uint64 // the asker's
	Text string // the question or the answer, in JSON
	Rows string // an answer's lines, as package listing writes them
}

func (s *Exchange) fields(c *frame.Codec) {
	frame.Uint(c, &s.ID)
	c.String(&s.Text, frame.MaxSize)
	c.String(&s.Rows, frame.MaxSize)
}
