package core

import (
	"fmt"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
)

// Bounds on all of a node's claims together, which keep it within 512 MiB.
const (
	// MaxLocks counts each name of a claim, and a place of a semaphore as three.
	MaxLocks = 1 << 18
	// MaxBytes counts names, labels and the names of programs.
	MaxBytes = 32 << 20
)

// One client can reach a bound, so there is an eighth more for those that ask for
// little: each may have as much as the largest request.
const (
	reserve     = 8
	modestLocks = ipc.MaxNames
	modestBytes = frame.MaxSize
)

// load is what claims cost.
type load struct{ locks, bytes int }

func loadOf(r *ipc.Request) load {
	l := load{locks: 1 + len(r.Also), bytes: len(r.Name)}
	for _, name := range r.Also {
		l.bytes += len(name)
	}
	if r.Limit > 0 { // the locks that a semaphore is made of each have its name
		l = load{locks: 3, bytes: 3 * len(r.Name)}
	}
	l.bytes += len(r.Label) + len(r.Program)
	return l
}

func (l load) plus(o load) load  { return load{l.locks + o.locks, l.bytes + o.bytes} }
func (l load) minus(o load) load { return load{l.locks - o.locks, l.bytes - o.bytes} }

// overload says why the node has no room for more from a session, if it has none.
func (s *Site) overload(session *Session, more load) string {
	bound := load{MaxLocks, MaxBytes}
	if own := session.load.plus(more); own.locks <= modestLocks && own.bytes <= modestBytes {
		bound = bound.plus(load{MaxLocks / reserve, MaxBytes / reserve})
	}
	switch total := s.load.plus(more); {
	case total.locks > bound.locks:
		return fmt.Sprintf("this node already has %d holders and waiters, which is the limit", MaxLocks)
	case total.bytes > bound.bytes:
		return fmt.Sprintf("this node's holders and waiters already have %d MiB of names and labels, which is the limit", MaxBytes>>20)
	}
	return ""
}
