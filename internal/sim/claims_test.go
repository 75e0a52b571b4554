package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

func TestAPlaceCostsTheSameWhateverTheLimit(t *testing.T) {
	play(t, 3, func(s scene) {
		all := ipc.Request{Name: "name", Limit: ipc.MaxLimit}
		var holders []*job
		most, cost := 0, func(step func()) int {
			before := s.net.lockMessages
			step()
			s.runFor(20 * time.Millisecond)
			return s.net.lockMessages - before
		}
		for i := range all.Limit {
			most = max(most, cost(func() { holders = append(holders, s.take(i%3, all)) }))
			if s.config.Seed > 0 && i == 50 { // the whole of it once is enough
				return
			}
		}
		waiter := s.hosts[B].lock(all, forever)
		most = max(most, cost(func() {})+cost(func() { holders[500].finish(ipc.Done) }))
		s.must(waiter.entered && waiter.claim.Slot == holders[500].claim.Slot, "the waiter gets the freed slot")
		s.must(most <= 32, fmt.Sprint("no place costs more than 32 messages, and not ", most))
	})
}

func TestATryDoesNotPassAWaiterForASlot(t *testing.T) {
	play(t, 3, func(s scene) {
		one := ipc.Request{Name: "name", Limit: 1}
		holder := s.take(A, one)
		waiter := s.hosts[B].lock(one, forever)
		s.runFor(moment)
		holder.finish(ipc.Done)
		one.Try = true
		s.hosts[A].lock(one, forever)
		s.enters(waiter, moment)
	})
}

func TestACancelledDrainPutsWaitersBackInLine(t *testing.T) {
	play(t, 3, func(s scene) {
		s.take(A, named("other"))
		holder, waiter := s.hold(B), s.ask(A)
		s.runFor(moment)
		s.drain(A, membership.Stop)
		s.hosts[A].do((*core.Site).CancelDrain)
		holder.finish(ipc.Done)
		s.enters(waiter, moment)
	})
}

// The first slot to come free is on a dead member's list, and the second is not.
func TestAWaiterHearsOfASlotAfterABarredOne(t *testing.T) {
	play(t, 3, func(s scene) {
		if s.config.Algorithm != "ra" {
			return
		}
		place := ipc.Request{Name: "pool", Limit: 2}
		first, other := s.take(A, place), s.take(C, place)
		s.runFor(2 * time.Second)
		first.finish(ipc.Done)
		s.runFor(moment)
		heir := s.take(C, place)
		s.hosts[A].crash()
		s.becomes(A, membership.Suspended, time.Second)
		waiter := s.hosts[B].lock(place, forever)
		s.runFor(moment)
		heir.finish(ipc.Done)
		s.runFor(moment)
		other.finish(ipc.Done)
		s.enters(waiter, prompt)
	})
}

func TestAnOrphanOutlastsItsLeaseOnASlowerClock(t *testing.T) {
	play(t, 3, func(s scene) {
		holder := s.hosts[B].lockFrom(s.hosts[A], tied, named("name"), forever)
		s.enters(holder, moment)
		holder.cutTunnel()
		s.enters(s.ask(C), failover)
	})
}
