package membership

import (
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
)

func TestAMemberWithManyLocksGetsTimeForANewView(t *testing.T) {
	for locks, wantAccused := range map[int]bool{10: true, 100_000: false} {
		c := newCluster(3)
		m := c.machines[1]
		c.machines[2].SetLoad(locks)
		c.run()
		m.install(m.View().successor(), c.now)
		// Only member 3 answers from here on.
		silence := func(length time.Duration) {
			for end := c.now.Add(length); c.now < end; c.now = c.now.Add(10 * time.Millisecond) {
				m.Tick(c.now)
				m.Receive(3, &Message{Kind: Ack, Epoch: m.epoch(), Sent: c.now}, c.now)
			}
		}
		silence(2 * baseTimeout)
		if m.accused.Has(1) != wantAccused {
			t.Errorf("with %d locks, accused is %v", locks, !wantAccused)
		}
		silence(time.Second)
		if !m.accused.Has(1) {
			t.Errorf("with %d locks, it is never accused", locks)
		}
	}
}

func TestARestartDoesNotWaitForAProposerThatCannotSeeIt(t *testing.T) {
	for _, firstSeesIt := range []bool{true, false} {
		c := newCluster(3)
		second := c.machines[2]
		first, restarted := *c.machines[1].said, *c.machines[3].said
		first.ReachesAll = firstSeesIt
		restarted.Incarnation.Start++
		second.Receive(1, &Message{Kind: Heartbeat, Epoch: second.epoch(), Report: &first}, c.now)
		second.Receive(3, &Message{Kind: Heartbeat, Epoch: second.epoch(), Report: &restarted}, c.now)
		if proposes := second.ballot != (Ballot{}); proposes == firstSeesIt {
			t.Errorf("the first in line sees it: %v; the second proposes: %v", firstSeesIt, proposes)
		}
	}
}

// suspend has member 1 install a view that suspends a member.
func suspend(c *cluster, id ID) *Machine {
	m := c.machines[1]
	next := m.View().successor()
	next.Members[id-1].State = Suspended
	m.install(next, c.now)
	return m
}

// answer has every probe of m answered after its addressee's delay, and counts those to member 3.
func (c *cluster) answer(m *Machine, length time.Duration, delays map[ID]time.Duration) (probes int) {
	var pending []Envelope
	for end := c.now.Add(length); c.now < end; c.now = c.now.Add(10 * time.Millisecond) {
		m.Tick(c.now)
		for _, e := range m.Sends {
			if e.Kind == Heartbeat {
				pending = append(pending, e)
			}
		}
		m.Sends = nil
		pending = slices.DeleteFunc(pending, func(e Envelope) bool {
			if c.now.Sub(e.Sent) < delays[e.To] {
				return false
			}
			if e.To == 3 {
				probes++
			}
			m.Receive(e.To, &Message{Kind: Ack, Epoch: m.epoch(), Sent: e.Sent}, c.now)
			return true
		})
	}
	return probes
}

func TestAMemberOnProbationIsProbedOften(t *testing.T) {
	c := newCluster(3)
	if probes := c.answer(suspend(c, 3), Probation(1), nil); probes < 8 {
		t.Errorf("it was probed %d times", probes)
	}
}

func TestOnlyActiveMembersShowThatTheClusterIsSlow(t *testing.T) {
	for _, suspended := range []bool{true, false} {
		c := newCluster(5)
		m := c.machines[1]
		if suspended {
			suspend(c, 3)
		}
		c.answer(m, 3*time.Second, nil)
		c.answer(m, time.Second, map[ID]time.Duration{2: 2 * baseTimeout, 3: 2 * baseTimeout})
		if patient := m.patience > 0; patient == suspended {
			t.Errorf("one of two slow members is suspended: %v; the timeout is longer: %v", suspended, patient)
		}
	}
}

func TestTheEndOfALongSilenceIsNoSlowAnswer(t *testing.T) {
	for length := time.Second; length < 1300*time.Millisecond; length += 50 * time.Millisecond {
		c := newCluster(5)
		m := c.machines[1]
		began := c.now
		c.answer(m, length, map[ID]time.Duration{2: time.Hour})
		for _, sent := range []clock.Time{began.Add(300 * time.Millisecond), m.peers[1].probedAt} {
			m.Receive(2, &Message{Kind: Ack, Epoch: m.epoch(), Sent: sent}, c.now)
		}
		if m.slowMember != 0 {
			t.Errorf("a silence of %v counted as slowness", length)
		}
	}
}
