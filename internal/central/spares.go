package central

// maxSpares covers steady use without keeping the memory of a burst.
const maxSpares = 256

// spares recycles values, so that taking a lock allocates nothing.
type spares[T any] []*T

// get returns a zero T.
func (s *spares[T]) get() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	v := (*s)[last]
	*s = (*s)[:last]
	return v
}

func (s *spares[T]) put(v *T) {
	var zero T
	*v = zero
	if len(*s) < maxSpares {
		*s = append(*s, v)
	}
}
