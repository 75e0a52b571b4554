package membership

import (
	"testing"
	"time"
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
