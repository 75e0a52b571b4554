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
		v.Members = append(v.Members, Member{ID: ID(i + 1), Name: fmt.Sprint(i), Active: true, Run: Run{Start: 1, N: 1}})
	}
	return v
}

func TestAnIdleMemberSendsEachPeerEightMessagesASecond(t *testing.T) {
	sizes := []int{8, 32, 64}
	if *large {
		sizes = append(sizes, lock.MaxPeers)
	}
	for _, size := range sizes {
		view, now := activeView(size), clock.Time(time.Hour)
		var machines []*Machine
		for _, member := range view.Members {
			machines = append(machines, New(State{ID: member.ID, Starts: 1, View: view}, "", 0, now))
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
		if t.Logf("%d members: %d a second each", size, each); each != 8*(size-1) || machines[0].LeaseEnd() <= now {
			t.Errorf("want %d, and a lease", 8*(size-1))
		}
	}
}

func TestAFullClusterTurnsANewcomerAway(t *testing.T) {
	for size, want := range map[int]error{lock.MaxPeers - 1: nil, lock.MaxPeers: ErrFull} {
		m := New(State{ID: 1000, Name: "newcomer", Starts: 1, View: activeView(size)}, "", 0, 1)
		if m.Receive(1, &Message{Kind: Ack, Epoch: 1, Sent: 1}, 2); !errors.Is(m.Err(), want) {
			t.Errorf("%d members: %v", size, m.Err())
		}
	}
}
