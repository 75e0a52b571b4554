package core

import (
	"slices"

	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/membership"
)

// The lock algorithm never hears of the ledger. A step that it has granted looks at the
// node's own copy (bar.go), so an ordinary lock costs no further message and no disk.
// record.go writes a claim's record and its outcome, owner.go serves the holds that have
// an owner, and period.go the jobs that run once in a period.

// ledgerUsers is the claims that the ledger's news may concern.
type ledgerUsers struct {
	inStep bool
	calls  map[uint64]*Claim              // those that await an answer
	others map[uint64]func(ledger.Answer) // the calls that are for no claim
	atDoor byName                         // those that are barred, by the name that they are barred from
	owners byName                         // the waiters that may find a record of their own, and the holders that have one
}

// byName is lists of claims.
type byName map[string]*list.List[Claim]

func (b byName) add(name string, link *list.Link[Claim]) {
	if b[name] == nil {
		b[name] = new(list.List[Claim])
	}
	b[name].Push(link)
}

func (b byName) remove(name string, link *list.Link[Claim]) {
	if !link.Listed() {
		return
	}
	b[name].Remove(link)
	if b[name].Front() == nil {
		delete(b, name)
	}
}

func (b byName) of(name string) []*Claim {
	if b[name] == nil {
		return nil
	}
	return slices.Collect(b[name].All())
}

// ReceiveLedger handles a ledger message.
func (s *Site) ReceiveLedger(from membership.ID, m *ledger.Message, now Now) {
	s.begin(now)
	s.Ledger.Receive(from, m, now.Lease)
	s.finish()
}

// LedgerSaved says that the delta from the last Ledger.Unsaved is on disk.
func (s *Site) LedgerSaved(now Now) {
	s.begin(now)
	s.Ledger.Saved(now.Lease)
	s.finish()
}

// AskLedger submits a request of the caller's own, and returns its number. Unless it is
// cancelled, answered is called once, within some event; it must not use the site.
func (s *Site) AskLedger(r ledger.Request, now Now, answered func(ledger.Answer)) uint64 {
	s.begin(now)
	call := s.Ledger.Submit(r, now.Lease)
	if s.users.others == nil {
		s.users.others = map[uint64]func(ledger.Answer){}
	}
	s.users.others[call] = answered
	s.finish()
	return call
}

// CancelLedger gives up on such a request, which may still take effect.
func (s *Site) CancelLedger(call uint64, now Now) {
	s.begin(now)
	delete(s.users.others, call)
	s.Ledger.Cancel(call, now.Lease)
	s.finish()
}

// call submits a request whose answer a claim awaits.
func (s *Site) call(c *Claim, r ledger.Request) {
	c.call = s.Ledger.Submit(r, s.now.Lease)
	s.users.calls[c.call] = c
}

// hangUp says that a claim no longer awaits its answer.
func (s *Site) hangUp(c *Claim) {
	delete(s.users.calls, c.call)
	c.call = 0
}

// leaveLedger is for a claim that is ending. It reports false if its record is being written.
func (s *Site) leaveLedger(c *Claim) bool {
	s.users.owners.remove(c.Request.Name, &c.ownerLink)
	if c.call != 0 && c.State != Finishing { // an outcome is recorded however late
		if cancelled := s.Ledger.Cancel(c.call, s.now.Lease); !cancelled && c.State == Recording {
			return false
		}
	}
	s.hangUp(c)
	if c.State == Adopting {
		s.beginGrace(c)
	}
	return true
}

// limitWait has a claim give up after as long as a failover may take.
func (s *Site) limitWait(c *Claim) {
	if c.place == 0 {
		s.setDeadline(c, s.now.Lease.Add(2*s.timing().Lease))
	}
}

// followLedger acts on the ledger's news, which may cause more of it.
func (s *Site) followLedger() {
	l := s.Ledger
	for len(l.Answers)+len(l.Changed) > 0 || l.Replaced || l.InStep() != s.users.inStep {
		answers, changed, all := l.Answers, l.Changed, l.Replaced || l.InStep() != s.users.inStep
		s.out.Recorded, s.out.Replaced = append(s.out.Recorded, changed...), s.out.Replaced || l.Replaced
		l.Answers, l.Changed, l.Replaced, s.users.inStep = nil, nil, false, l.InStep()
		for i := range answers {
			s.onAnswer(&answers[i])
		}
		if all {
			s.reviewAllNames()
		} else {
			s.reviewNames(changed)
		}
		s.reviewTries()
	}
	if epoch := l.Epoch(); epoch != s.ledgerEpoch {
		s.ledgerEpoch = epoch
		s.Members.SetLedgerEpoch(epoch)
		s.Members.Tick(s.now.Lease) // a change of members may have been waiting
	}
}

func (s *Site) onAnswer(a *ledger.Answer) {
	if answered := s.users.others[a.Call]; answered != nil {
		delete(s.users.others, a.Call)
		answered(*a)
	}
	c := s.users.calls[a.Call]
	if c == nil {
		return
	}
	s.hangUp(c)
	switch c.State {
	case Recording, Pinned:
		s.onWritten(c, a)
	case Asking:
		s.onOwnerAnswer(c, a)
	case Adopting:
		s.onGraceAdopted(c, a)
	case Finishing:
		s.onOutcomeRecorded(c)
	}
	s.collect()
}

func (s *Site) reviewAllNames() {
	if len(s.users.owners) > 0 {
		for _, c := range slices.Collect(s.claims.All()) {
			s.reviewOwn(c)
		}
	}
	s.liftBars()
	s.repeatSlotQueries()
}

func (s *Site) reviewNames(names []string) {
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for _, c := range s.users.owners.of(name) {
			s.reviewOwn(c)
		}
		for _, c := range s.users.atDoor.of(name) {
			s.liftBar(c)
		}
		for _, c := range s.slots.searchesOf.of(name) {
			s.repeatSlotQuery(c)
		}
	}
}
