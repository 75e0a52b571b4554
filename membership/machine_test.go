package membership

import (
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// The protocol's races are tested in internal/sim. These tests need more
// members than a world there has.

var large = flag.Bool("large", false, "count heartbeats among 256 members too")

func activeView(size int) *View {
	v := &View{Cluster: 1, Epoch: 1, Lease: 5 * time.Second}
	for i := range size {
		v.Members = append(v.Members, Member{ID: ID(i + 1), Name: fmt.Sprint(i), State: Active, Incarnation: Incarnation{Start: 1, N: 1}})
	}
	return v
}

func TestAMemberSendsEachPeerEightMessagesASecond(t *testing.T) {
	sizes := []int{8, 32, 64}
	if *large {
		sizes = append(sizes, lock.MaxPeers)
	}
	for _, size := range sizes {
		view, now := activeView(size), clock.Time(time.Hour)
		var machines []*Machine
		for _, member := range view.Members {
			machines = append(machines, New(State{ID: member.ID, Starts: 1, View: view}, "", 0, now))
			machines[len(machines)-1].SetLoad(1) // or it would rest
		}
		second := func() (sent int) {
			for end := now.Add(time.Second); now < end; now = now.Add(view.Timing().Beat()) {
				for _, m := range machines {
					m.Tick(now)
				}
				for quiet := false; !quiet; {
					quiet = true
					for _, m := range machines {
						sends := m.Sends
						m.Sends, sent, quiet = nil, sent+len(sends), quiet && len(sends) == 0
						for i := range sends {
							machines[sends[i].To-1].Receive(m.ID(), &sends[i].Message, now)
						}
					}
				}
			}
			return sent
		}
		second() // they meet
		each := second() / size
		t.Logf("%d members: %d a second each", size, each)
		if each != 8*(size-1) || machines[0].LeaseEnd() <= now {
			t.Errorf("want %d, and a lease", 8*(size-1))
		}
	}
}

func TestAFullClusterTurnsANewcomerAway(t *testing.T) {
	for size, want := range map[int]error{lock.MaxPeers - 1: nil, lock.MaxPeers: ErrFull} {
		m := New(State{ID: 1000, Name: "newcomer", Starts: 1, View: activeView(size)}, "", 0, 1)
		m.Receive(1, &Message{Kind: Ack, Epoch: 1, Sent: 1}, 2)
		if !errors.Is(m.Err(), want) {
			t.Errorf("%d members: %v", size, m.Err())
		}
	}
}

// asksToEvict sends m a Prepare from member 2 against member 1, and reports
// whether it withdrew.
func asksToEvict(m *Machine, now clock.Time) bool {
	m.Receive(2, &Message{Kind: Prepare, Epoch: m.epoch(), Ballot: Ballot{Round: 9, Proposer: 2}, Incarnations: lock.FirstPeers(1)}, now)
	return m.state.Vote.Withdrawn.Has(0)
}

func TestAWithdrawalBindsEvenAcrossARestart(t *testing.T) {
	view, late := activeView(3), clock.Time(time.Hour)
	acknowledges := func(m *Machine) bool {
		m.Sends = nil
		m.Receive(1, &Message{Kind: Heartbeat, Epoch: 1, Report: &Report{Incarnation: view.Members[0].Incarnation}}, late)
		return m.Sends[0].Incarnation == view.Members[0].Incarnation
	}
	state := State{ID: 3, Starts: 2, Lineage: Lineage{Confirmed: 1}, View: view}
	if !acknowledges(New(state, "", 0, 1)) {
		t.Fatal("an active incarnation is not acknowledged")
	}
	m := New(state, "", 0, 1)
	if !asksToEvict(m, late) || acknowledges(m) {
		t.Error("want a withdrawal, and no acknowledgement after it")
	}
	state, _ = m.Unsaved()
	state.Starts++
	if acknowledges(New(state, "", 1, late)) {
		t.Error("a restart undid the withdrawal")
	}
}

func TestANewcomerProtectsEveryoneFromItsAdmission(t *testing.T) {
	before, after, admitted := activeView(3), activeView(4), clock.Time(time.Hour)
	after.Epoch++
	m := New(State{ID: 4, Starts: 1, View: before}, "", 0, 1) // it has waited long outside
	m.Receive(2, &Message{Kind: Announce, View: after}, admitted)
	if asksToEvict(m, admitted.Add(after.Lease)) || !asksToEvict(m, admitted.Add(outlast(after.Lease))) {
		t.Error("want it to withdraw 1.1 leases after joining, and no sooner")
	}
}

func TestABallotThatHasLostItsReasonEndsInNoView(t *testing.T) {
	for _, stillNeeded := range []bool{true, false} {
		c := newCluster(3)
		m, third := c.machines[1], c.machines[3]
		epoch, needy := m.epoch(), *third.said
		needy.NeedsView = true
		m.Receive(3, &Message{Kind: Heartbeat, Epoch: epoch, Report: &needy}, c.now)
		if m.ballot == (Ballot{}) {
			t.Fatal("no ballot began")
		}
		third.needsView = stillNeeded
		m.Receive(3, &Message{Kind: Heartbeat, Epoch: epoch, Report: third.report(c.now)}, c.now)
		c.run()
		if changed := m.epoch() != epoch; changed != stillNeeded {
			t.Errorf("a view is still needed: %v; one was chosen: %v", stillNeeded, changed)
		}
	}
}
