package listing

import (
	"slices"
	"strings"
)

// Line works out who waits for whom, from the cluster's rows in order.
type Line struct {
	name  string
	ahead []string // the hosts of the holders, or else of the last waiter
}

// Add takes the next row, and sets its Hosts. The first waiter waits for the
// holders, or else for an answer that is missing; each of the others for the one
// before it.
func (l *Line) Add(r *Row) {
	if r.Name != l.name {
		l.name, l.ahead = r.Name, l.ahead[:0]
	}
	if r.Kind == Waiter {
		if len(l.ahead) > 0 {
			r.Hosts = l.ahead
		}
		l.ahead = []string{r.Host}
	} else if i, listed := slices.BinarySearch(l.ahead, r.Host); !listed {
		l.ahead = slices.Insert(l.ahead, i, r.Host)
	}
}

// Detach makes l share no memory with the rows that it has seen.
func (l *Line) Detach() {
	l.name = strings.Clone(l.name)
	for i, host := range l.ahead {
		l.ahead[i] = strings.Clone(host)
	}
}
