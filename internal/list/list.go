// Package list is a doubly linked list whose links live inside the elements,
// so that queueing a lock request allocates nothing.
package list

import "iter"

// Link is an element's place in one List. Set Value before pushing it.
type Link[T any] struct {
	Value      *T
	prev, next *Link[T]
}

// List keeps elements in the order they were pushed. The zero List is empty.
type List[T any] struct {
	front *Link[T] // the links form a ring
}

// Push appends l.
func (s *List[T]) Push(l *Link[T]) {
	if s.front == nil {
		s.front, l.prev, l.next = l, l, l
		return
	}
	l.prev, l.next = s.front.prev, s.front
	l.prev.next, l.next.prev = l, l
}

// Remove takes l out. It does nothing to a link that is in no list.
func (s *List[T]) Remove(l *Link[T]) {
	if !l.Listed() {
		return
	}
	if l.next == l {
		s.front = nil
	} else if s.front == l {
		s.front = l.next
	}
	l.prev.next, l.next.prev = l.next, l.prev
	l.prev, l.next = nil, nil
}

// Listed reports whether l is in a list.
func (l *Link[T]) Listed() bool { return l.next != nil }

// Front returns the oldest element, or nil.
func (s *List[T]) Front() *T {
	if s.front == nil {
		return nil
	}
	return s.front.Value
}

// Back returns the newest element, or nil.
func (s *List[T]) Back() *T {
	if s.front == nil {
		return nil
	}
	return s.front.prev.Value
}

// All yields the elements, oldest first. The loop may remove the element that
// it was just given, and no other.
func (s *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if s.front == nil {
			return
		}
		for l, last := s.front, s.front.prev; ; {
			next := l.next
			if !yield(l.Value) || l == last {
				return
			}
			l = next
		}
	}
}
