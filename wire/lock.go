package wire

import (
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
)

// maxName leaves room for the suffixes of a semaphore's locks.
const maxName = ipc.MaxName + 16

func lockFields(c *frame.Codec, m *lock.Message) {
	frame.Enum(c, &m.Kind, lock.Kinds)
	frame.Enum(c, &m.Seq, 1<<63)
	c.String(&m.Name, maxName)
	frame.Enum(c, &m.Mode, lock.Shared+1)
	c.Bool(&m.Try)
	frame.Uint(c, &m.Behind)
	c.Bool(&m.Held)
	if m.Kind.IsAnswer() {
		frame.Enum(c, &m.Counter, lock.MaxCounter+1)
	} else {
		frame.Uint(c, &m.Counter)
	}
	frame.Uint(c, &m.Tag)
	if m.Kind.HasData() {
		c.String(&m.Data, lock.MaxData)
	}
}
