package sim

import (
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/membership"
)

// Each change replaces the algorithm's instance, and some replace the nodes that
// knew the holder's name. The judge fails any entry beside the holder.
func TestAHolderOutsideTheAlgorithmOutlastsOtherChanges(t *testing.T) {
	order := func(s scene, h int, order membership.Order, done func(*membership.View) bool) {
		s.hosts[h].update(func(m *membership.Machine, now clock.Time) { m.SetOrder(&order, now) })
		s.must(s.runUntil(time.Second, func() bool { return done(s.judge.newest) }), "the order is carried out")
		s.hosts[h].update(func(m *membership.Machine, now clock.Time) { m.SetOrder(nil, now) })
	}
	switchAlgorithm := func(s scene, h int) {
		other := map[string]string{"ra": "central", "central": "ra"}[s.judge.newest.Algorithm]
		order(s, h, membership.Order{Algorithm: other}, func(v *membership.View) bool { return v.Algorithm == other })
	}
	faults := map[string]func(scene, int){
		"suspended": func(s scene, h int) { s.suspend(h) },
		"predecessor": func(s scene, h int) {
			s.restart(h)
			s.must(s.runUntil(time.Second, func() bool { return len(s.judge.newest.Predecessors) == 1 }), "the new process is active")
		},
	}
	changes := map[string]func(s scene, victim, other int){
		"algorithm": func(s scene, _, other int) { switchAlgorithm(s, other) },
		"algorithm and back": func(s scene, _, other int) {
			switchAlgorithm(s, other)
			switchAlgorithm(s, other)
		},
		"shorter lease": func(s scene, _, other int) {
			order(s, other, membership.Order{Lease: time.Second}, func(v *membership.View) bool { return v.Lease == time.Second })
		},
		"clean stop of another": func(s scene, _, other int) {
			s.drain(s.another(other), membership.Stop)
		},
		"clean stop of its member": func(s scene, victim, _ int) { s.drain(victim, membership.Stop) },
		"leave of its member":      func(s scene, victim, _ int) { s.drain(victim, membership.Leave) },
		"restart of the others": func(s scene, victim, _ int) {
			for h := range s.hosts {
				if h != victim {
					s.restart(h)
					s.runFor(moment)
				}
			}
		},
		"join": func(s scene, _, _ int) { s.addHost().start() },
		"recovery": func(s scene, victim, other int) {
			s.after(testLease, s.hosts[victim].resume) // the ledger waits for every survivor
			s.hosts[other].update(func(m *membership.Machine, now clock.Time) {
				if err := m.Recover(0, now); err != nil {
					s.t.Error(err)
				}
			})
		},
	}
	for faultName, fault := range faults {
		for changeName, change := range changes {
			t.Run(faultName+", "+changeName, func(t *testing.T) {
				play(t, 5, func(s scene) {
					victim := pick(s.World, s.followers()...)
					other := s.another(victim)
					holder := s.hold(victim)
					fault(s, victim)
					s.ask(other)
					change(s, victim, other)
					s.must(!holder.done, "the holder is still working")
					s.ask(other)
					s.must(s.runUntil(2*failover, func() bool { return holder.done && len(s.judge.working) == 1 }), "a waiter enters after it")
				})
			})
		}
	}
}
