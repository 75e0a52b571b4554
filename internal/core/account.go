package core

import (
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// An account tells the active nodes which uses to strike from a list. It is taken at
// one instant, and travels among the lock messages. A node gives a whole one after
// each new view and connection:
//
//   - for itself while active, of what it holds, waits for or keeps a permission
//     for. After that it only names what it has stopped using;
//   - for itself while suspended, of what it holds, and again when that changes;
//   - while active, for each suspended lessee, of its own list, and again when the
//     lessee itself shortens that. It never does so for an active one, which may be adding uses.

const (
	// unusedEvery is the least time between messages about unused names.
	unusedEvery = 100 * time.Millisecond
	// accountDelay, for each use, keeps a long account from holding up the first
	// locks of a view, or from taking much of a node's time.
	accountDelay = 2 * time.Microsecond
	useSize      = len(digest{}) + 1
)

// accounts is what a node owes, and what it has half received, in one view.
type accounts struct {
	owedTo   lock.Set // active peers that lack all that this node has to tell
	changed  lock.Set // lessees whose account all of them need again
	dueAt    clock.Time
	unused   []string
	unusedAt clock.Time // when they were last sent
	arriving map[lock.Peer]*arrival
}

// arrival is the first pieces of an account.
type arrival struct {
	subject uint64
	pieces  uint32
	uses    uses
}

func (s *Site) restartAccounts() {
	s.accounts = accounts{dueAt: clock.Never, arriving: map[lock.Peer]*arrival{}}
	if s.view == nil {
		return
	}
	s.accounts.owedTo = s.view.Active().Minus(s.selfSet())
	if s.view.Coordinator == s.Members.ID() { // nobody else knows, so all wait for it
		s.accounts.dueAt = s.now.Lease
	}
	s.scheduleAccounts()
}

func (s *Site) scheduleAccounts() {
	size := s.load.locks
	for p := range s.suspended.All() {
		size += len(s.lists[p].uses)
	}
	s.accounts.dueAt = min(s.accounts.dueAt, s.now.Lease.Add(time.Duration(size)*accountDelay))
}

func (s *Site) accountChanged(subject lock.Peer) {
	s.accounts.changed.Add(subject)
	s.scheduleAccounts()
}

// giveAccounts sends what is due.
func (s *Site) giveAccounts() {
	a, now := &s.accounts, s.now.Lease
	if permissive, ok := s.algorithm.(lock.Permissive); ok && now.Sub(a.unusedAt) >= unusedEvery {
		a.unusedAt = now
		permissive.Age(time.Duration(now))
		s.collect()
		s.sendUnused(permissive)
	}
	if now < a.dueAt {
		return
	}
	everyone := s.view.Active().Minus(s.selfSet())
	for subject := range s.suspended.Union(s.selfSet()).All() {
		to := a.owedTo
		if a.changed.Has(subject) {
			to = everyone
		}
		if !to.Empty() {
			s.sendAccount(subject, to)
		}
	}
	a.owedTo, a.changed, a.dueAt = lock.Set{}, lock.Set{}, clock.Never
}

func (s *Site) sendUnused(permissive lock.Permissive) {
	var data []byte
	for _, name := range s.accounts.unused {
		if !permissive.InUse(name) {
			d := digestOf(name)
			data = append(data, d[:]...)
		}
	}
	s.accounts.unused = reuse(s.accounts.unused)
	for piece := range slices.Chunk(data, lock.MaxData) {
		s.sendToAll(s.group.Peers.Minus(s.selfSet()), lock.Message{Kind: lock.Unused, Data: string(piece)})
	}
}

func (s *Site) sendAccount(subject lock.Peer, to lock.Set) {
	data, known := s.accountOf(subject)
	count := uint64(len(data) / useSize)
	const most = lock.MaxData / useSize * useSize
	for piece := uint32(0); known; piece++ {
		size := min(len(data), most)
		s.sendToAll(to, lock.Message{
			Kind: lock.Account, Seq: uint64(subject), Counter: piece, Behind: count,
			Data: string(data[:size]), Held: size == len(data),
		})
		data, known = data[size:], size < len(data)
	}
}

// accountOf encodes the uses of this node or of a suspended lessee, if it knows them.
func (s *Site) accountOf(subject lock.Peer) (data []byte, known bool) {
	add := func(name digest, mode lock.Mode) { data = append(append(data, name[:]...), byte(mode)) }
	permissive, isPermissive := s.algorithm.(lock.Permissive)
	switch {
	case s.suspended.Has(subject):
		for name, mode := range s.lists[subject].uses { // their order means nothing
			add(name, mode)
		}
		return data, s.lists[subject].uses != nil
	case s.Members.IsSuspended():
		for _, w := range s.carried() {
			if w.Held {
				add(digestOf(w.Name), w.Mode)
			}
		}
		return data, true
	case s.Members.Participates() && isPermissive:
		for name, mode := range permissive.Uses() {
			add(digestOf(name), mode)
		}
		return data, true
	}
	return nil, false
}

func (s *Site) sendToAll(to lock.Set, m lock.Message) {
	for p := range to.All() {
		s.out.LockMessages = append(s.out.LockMessages, Message{Peer: s.view.Members[p].ID, Epoch: s.view.Epoch, Message: m})
	}
}

// receiveAccount handles an account from a member. Only an active node takes any.
func (s *Site) receiveAccount(from lock.Peer, m *lock.Message) {
	switch {
	case s.lists == nil || m.Seq >= uint64(len(s.lists)):
	case m.Kind == lock.Unused:
		for data := m.Data; len(data) >= len(digest{}); data = data[len(digest{}):] {
			delete(s.lists[from].uses, digest([]byte(data[:len(digest{})])))
		}
	default:
		if account := s.assemble(from, m); account != nil {
			s.takeAccount(from, lock.Peer(m.Seq), account)
		}
	}
}

// assemble returns an account once it is whole. A new connection can cut one short.
func (s *Site) assemble(from lock.Peer, m *lock.Message) uses {
	a := s.accounts.arriving[from]
	delete(s.accounts.arriving, from)
	if m.Counter == 0 {
		a = &arrival{subject: m.Seq, uses: make(uses, min(m.Behind, maxListed))}
	}
	if a == nil || a.subject != m.Seq || a.pieces != m.Counter || len(a.uses) > maxListed {
		return nil
	}
	a.pieces++
	for data := m.Data; len(data) >= useSize; data = data[useSize:] {
		mode := lock.Exclusive
		if lock.Mode(data[useSize-1]) == lock.Shared {
			mode = lock.Shared
		}
		a.uses.add(digest([]byte(data[:useSize-1])), mode)
	}
	if m.Held {
		return a.uses
	}
	s.accounts.arriving[from] = a
	return nil
}

func (s *Site) takeAccount(from, subject lock.Peer, account uses) {
	list := &s.lists[subject]
	shrank := list.narrow(account)
	if !s.suspended.Has(subject) {
		return
	}
	list.confirmed = list.confirmed || from == subject
	if shrank && from == subject { // it may not reach every active node, as they all reach each other
		s.accountChanged(subject)
	}
	if shrank {
		s.liftBars()
	}
	s.reviewTries()
}
