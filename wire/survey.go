package wire

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
)

// Survey asks a peer about its holders and waiters, or answers.
type Survey struct {
	ID   uint64
	Text string
	More bool
	// BreakUpTo, if not 0, revokes the name's holders from before that time on
	// the peer's own clock.
	BreakUpTo clock.Time
}

func (s *Survey) fields(c *frame.Codec) {
	frame.Uint(c, &s.ID)
	c.String(&s.Text, ipc.MaxText)
	c.Bool(&s.More)
	frame.Uint(c, &s.BreakUpTo)
}
