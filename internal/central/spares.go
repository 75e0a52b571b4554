package central

import (
	"maps"
	"slices"
)

// spares is memory to use again.
type spares[T any] []*T

// take returns a zero T.
func (s *spares[T]) take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	spare := (*s)[last]
	*s = (*s)[:last]
	var zero T
	*spare = zero
	return spare
}

// empty moves the values of a map to s, and returns the map, which keeps its size.
func empty[K comparable, T any](m map[K]*T, s *spares[T]) map[K]*T {
	*s = slices.AppendSeq(slices.Grow(*s, len(m)), maps.Values(m))
	clear(m)
	return m
}

// takeMemory gives a new coordinator the memory of the last, and none of its knowledge.
func (c *coordinator) takeMemory(former *coordinator) {
	c.spareRequests, c.spareLines = former.spareRequests, former.spareLines
	c.lines = empty(former.lines, &c.spareLines)
	for p := range c.unreported.All() {
		if requests := former.clients[p].requests; requests != nil {
			c.clients[p].requests = empty(requests, &c.spareRequests)
		}
	}
}
