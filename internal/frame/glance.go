package frame

import "time"

// mostSkips bounds the glances that are left out after one in vain.
const mostSkips = 63

// glance is a reader's habit of looking for a moment before it sleeps.
type glance struct {
	next          time.Duration
	skips, toSkip int
}

func (g *glance) plan(d time.Duration) {
	if g.toSkip > 0 {
		g.toSkip--
	} else {
		g.next = d
	}
}

// take looks until it has found something or the planned time is up.
func (g *glance) take(found func() bool) bool {
	patience := g.next
	if patience == 0 {
		return false
	}
	g.next = 0
	for began := time.Now(); !found(); {
		if time.Since(began) >= patience {
			g.skips = min(2*g.skips+1, mostSkips)
			g.toSkip = g.skips
			return false
		}
	}
	g.skips = 0
	return true
}
