package core

import (
	"crypto/sha256"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// A use is a name with a mode. For each other lessee of the view, a node keeps a
// list of the uses that the lessee may be making. It adds a use when it permits it,
// and strikes one only on an account (account.go). A list that is too long is
// always safe. If the lessee is suspended, its list is all that others must keep
// out of (bar.go).
//
// Nobody enters without the consent of every active node, or of the coordinator. So
// a node that has had that part in every view has missed no use.

// digest stands for a name in lists and accounts. Striking one name must never
// strike another, so it is a cryptographic hash.
type digest [16]byte

func digestOf(name string) digest {
	sum := sha256.Sum256([]byte(name))
	return digest(sum[:len(digest{})])
}

// uses has the strongest mode of each name.
type uses map[digest]lock.Mode

func (u uses) add(name digest, mode lock.Mode) {
	if _, listed := u[name]; !listed || mode == lock.Exclusive {
		u[name] = mode
	}
}

// use is a name with a mode.
type use struct {
	name string
	mode lock.Mode
}

// maxListed is far more than a node can hold and take between two accounts. A
// longer list becomes everything.
const maxListed = 4 * MaxLocks

// useList is what one lessee may be using.
type useList struct {
	uses uses // nil is everything
	// granted stands in for uses, if it is not nil, while a coordinator has no need of digests.
	granted []use
	// confirmed says that the lessee has itself given an account in this view.
	confirmed bool
}

func (l *useList) digestGranted() {
	if l.granted == nil {
		return
	}
	l.uses = make(uses, len(l.granted))
	for _, u := range l.granted {
		l.uses.add(digestOf(u.name), u.mode)
	}
	l.granted = nil
}

func (l *useList) add(name string, mode lock.Mode) {
	if len(l.uses) >= maxListed {
		l.uses = nil
	}
	if l.uses != nil {
		l.uses.add(digestOf(name), mode)
	}
}

func (l *useList) conflicts(name digest, mode lock.Mode) bool {
	listed, ok := l.uses[name]
	return l.uses == nil || ok && listed.Conflicts(mode)
}

// narrow strikes what a whole account lacks, and reports whether that was anything.
func (l *useList) narrow(account uses) (shrank bool) {
	if l.uses == nil {
		l.uses = account
		return true
	}
	for name, mode := range account {
		listed, ok := l.uses[name]
		if !ok {
			delete(account, name)
		} else if listed == lock.Shared {
			account[name] = lock.Shared
		} else if mode == lock.Shared {
			shrank = true
		}
	}
	shrank = shrank || len(account) < len(l.uses)
	l.uses = account
	return shrank
}

// carryLists returns the lists for the next view, by position. It looks at the
// algorithm of the view that is ending.
func (s *Site) carryLists(next *membership.View) []useList {
	if !s.Members.Participates() {
		return nil
	}
	lists := make([]useList, len(next.Members)+len(next.Predecessors))
	if s.lists == nil || next.Epoch != s.view.Epoch+1 { // others have entered without this node's consent
		return lists
	}
	seesEntries := next.Algorithm != membership.Central || next.Coordinator == s.Members.ID()
	for p := range next.Lessees().Minus(s.selfSet()).All() {
		suspended := next.Suspended().Has(p)
		if seesEntries || suspended {
			lists[p] = s.lastList(next.Lessee(p))
		}
		if suspended || next.Algorithm != membership.Central {
			lists[p].digestGranted()
		}
	}
	return lists
}

// lastList returns a lessee's list at the end of the view. A new one has no uses.
func (s *Site) lastList(lessee membership.Lessee) useList {
	p, known := s.view.FindLessee(lessee)
	if !known {
		return useList{uses: uses{}}
	}
	if coordinated, ok := s.algorithm.(lock.Coordinated); ok && s.group.Peers.Has(p) {
		if held := coordinated.Held(p); held != nil {
			granted := make([]use, 0, len(s.lists[p].granted))
			for name, mode := range held {
				granted = append(granted, use{name, mode})
			}
			return useList{granted: granted}
		}
	}
	return useList{uses: s.lists[p].uses, granted: s.lists[p].granted}
}

func (s *Site) selfSet() (self lock.Set) {
	if p, ok := s.Members.Self(); ok {
		self.Add(p)
	}
	return self
}
