// Package founding lets agents that were all started alike found one cluster.
//
// A [Founder] works in rounds. In each it asks every address that it was given,
// and then takes one step: it joins a cluster that it has heard of, or stores its
// agreement to the list of those that answered, or founds the cluster of that list,
// or waits. It is pure: the caller does the asking and the storing.
//
// Two founders cannot found from different lists. Each has had its agreement on disk
// since before its last round, and has asked the other's host in that round. So the
// one that asked later found the other with its list, or with its cluster.
//
// That assumes that both lists are of the same hosts: at most [Terms.Size] agents
// run until there is a cluster, and afterwards every agent's addresses include that
// of an agent which has it. The founders that have not heard yet can do without such
// an address, as long as one founder keeps the cluster: they agree to no other hosts.
//
// This package is not a stable API.
package founding

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// MaxSize bounds the founders, each of which asks all the others in every round.
const MaxSize = 64

// CheckSize returns an error for a number of founders that is out of range.
func CheckSize(size int) error {
	if size < 1 || size > MaxSize {
		return fmt.Errorf("a cluster is founded by 1 to %d agents, not %d", MaxSize, size)
	}
	return nil
}

// Terms are the settings that all founders must share.
type Terms struct {
	Size      int // 0 for an agent that only joins
	Lease     time.Duration
	Algorithm string
}

// Report is an agent's answer in a round.
type Report struct {
	ID         membership.ID
	Name, Addr string
	Terms      Terms
	Agreed     membership.ID    // the cluster that it has agreed to found, or 0
	View       *membership.View // nil unless it has a cluster
}

// Round is what came of asking every address once. All of it must have been asked
// after the last [Step] was stored.
type Round struct {
	// Reports may include the founder's own, and one agent's several times.
	Reports []Report
	// Silence is why some name did not resolve, or some address did not answer.
	Silence error
}

// Step is what to do after a round. One of its fields is set.
type Step struct {
	// Enter is the agent's first view. Store it, and only then use it or tell of it.
	Enter *membership.View
	// Agree is the first view of the cluster to be. Store it, and then call [Founder.Stored].
	Agree *membership.View
	// Wait names what is in the way, and what to do about it.
	Wait error
}

// Founder is an agent that has no cluster yet.
type Founder struct {
	self   Report
	agreed *membership.View // on disk, or nil
}

// New returns the founder of a stored state. Its id must be on disk.
func New(state membership.State, addr string, terms Terms) *Founder {
	return &Founder{self: Report{ID: state.ID, Name: state.Name, Addr: addr, Terms: terms}, agreed: state.Agreed}
}

// Report returns the answer to give to others.
func (f *Founder) Report() Report {
	report := f.self
	if f.agreed != nil {
		report.Agreed = f.agreed.Cluster
	}
	return report
}

// Stored says that the agreement which a step asked for is on disk.
func (f *Founder) Stored(agreed *membership.View) { f.agreed = agreed }

// Review returns the step that follows a round.
func (f *Founder) Review(round Round) Step {
	// An agreement binds no further than this: nobody who has heard of a cluster founds another.
	for _, r := range round.Reports {
		if r.View != nil {
			return Step{Enter: r.View}
		}
	}
	// What is silent may be a member, cut off or restarting.
	if round.Silence != nil {
		return Step{Wait: silent(round.Silence)}
	}
	agents := distinct(append([]Report{f.Report()}, round.Reports...))
	if err := f.obstacle(agents); err != nil {
		return Step{Wait: err}
	}

	view := firstView(agents, f.self.Terms)
	if f.agreed == nil || f.agreed.Cluster != view.Cluster {
		return Step{Agree: view}
	}
	undecided := slices.DeleteFunc(agents, func(r Report) bool { return r.Agreed == view.Cluster })
	if len(undecided) > 0 {
		return Step{Wait: notAgreed(undecided)}
	}
	return Step{Enter: view}
}

// distinct keeps the first report of each agent, and sorts them by id.
func distinct(reports []Report) []Report {
	order := func(a, b Report) int { return cmp.Or(cmp.Compare(a.ID, b.ID), strings.Compare(a.Addr, b.Addr)) }
	slices.SortStableFunc(reports, order)
	return slices.CompactFunc(reports, func(a, b Report) bool { return order(a, b) == 0 })
}

// obstacle returns why these agents cannot be the founders.
func (f *Founder) obstacle(agents []Report) error {
	terms := f.self.Terms
	for i, a := range agents {
		if a.Terms != terms {
			return otherTerms(a, terms)
		}
		for _, b := range agents[:i] {
			if a.ID == b.ID {
				return cloned(a, b)
			}
			if a.Name == b.Name {
				return namesakes(a, b)
			}
		}
	}
	if len(agents) < terms.Size {
		return tooFew(agents, terms.Size)
	}
	if len(agents) > terms.Size {
		return tooMany(agents, terms.Size)
	}
	// A founder that was wiped comes back under its name, and the list is made anew.
	// One that is no longer found may have the cluster of the old list.
	if f.agreed != nil && !slices.Equal(agreedNames(f.agreed), names(agents)) {
		return otherHosts(agreedNames(f.agreed), names(agents))
	}
	return nil
}

// firstView returns the view that a list gives. The cluster's id stands for all of
// it, so those who agree on the id found with the same view.
func firstView(agents []Report, terms Terms) *membership.View {
	view := &membership.View{Epoch: 1, Lease: terms.Lease, Algorithm: terms.Algorithm}
	list := fmt.Appendf(nil, "%d %q", terms.Lease, terms.Algorithm)
	for _, a := range agents {
		view.Members = append(view.Members, membership.Member{ID: a.ID, Name: a.Name, Addr: a.Addr})
		list = fmt.Appendf(list, " %d %q %q", a.ID, a.Name, a.Addr)
	}
	sum := sha256.Sum256(list)
	view.Cluster = max(1, membership.ID(binary.BigEndian.Uint64(sum[:])))
	return view
}

func names(agents []Report) (sorted []string) {
	for _, a := range agents {
		sorted = append(sorted, a.Name)
	}
	slices.Sort(sorted)
	return sorted
}

func agreedNames(view *membership.View) []string {
	return view.Names(lock.FirstPeers(len(view.Members)))
}
