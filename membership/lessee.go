package membership

import (
	"slices"

	"github.com/ralock/ralock/internal/lock"
)

// Lessee is an incarnation that may have a lease, and so may hold locks: that of a
// member that is active or suspended, or a predecessor. In a set of lessees, a
// member has its own position, and the predecessors follow the last member.
type Lessee struct {
	ID          ID          `json:"id,string"`
	Incarnation Incarnation `json:"incarnation"`
}

// Lessees returns all the lessees.
func (v *View) Lessees() lock.Set { return v.Active().Union(v.Suspended()) }

// Suspended returns the lessees that take no part in the lock algorithm.
func (v *View) Suspended() lock.Set {
	suspended := v.InState(Suspended)
	for i := range v.Predecessors {
		suspended.Add(lock.Peer(len(v.Members) + i))
	}
	return suspended
}

// Lessee returns the one at a position.
func (v *View) Lessee(p lock.Peer) Lessee {
	if i := int(p) - len(v.Members); i >= 0 {
		return v.Predecessors[i]
	}
	return Lessee{v.Members[p].ID, v.Members[p].Incarnation}
}

// FindLessee returns the position of a lessee.
func (v *View) FindLessee(l Lessee) (lock.Peer, bool) {
	if v == nil {
		return 0, false
	}
	if p, ok := v.Find(l.ID); ok && v.Members[p].State != Down && v.Members[p].Incarnation == l.Incarnation {
		return p, true
	}
	i := slices.Index(v.Predecessors, l)
	return lock.Peer(len(v.Members) + i), i >= 0
}

// LesseeNames returns the names of the members that some lessees belong to, sorted.
func (v *View) LesseeNames(lessees lock.Set) []string {
	var members lock.Set
	for lessee := range lessees.All() {
		if p, ok := v.Find(v.Lessee(lessee).ID); ok {
			members.Add(p)
		}
	}
	return v.Names(members)
}
