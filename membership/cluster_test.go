package membership

import (
	"errors"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
)

// cluster runs machines that hear each other at once.
type cluster struct {
	now      clock.Time
	nonce    uint32
	machines map[ID]*Machine
	disks    map[ID]*State
	hung     *Machine // its writes never end
}

// newCluster starts members 1 to size.
func newCluster(size int) *cluster {
	c := &cluster{now: clock.Time(time.Hour), machines: map[ID]*Machine{}, disks: map[ID]*State{}}
	view := activeView(size)
	for i := range view.Members {
		view.Members[i].State, view.Members[i].Incarnation = Down, Incarnation{}
	}
	for _, member := range view.Members {
		c.start(&State{ID: member.ID, Name: member.Name, View: view})
	}
	c.run()
	return c
}

// start takes the place of any process with the same id.
func (c *cluster) start(disk *State) *Machine {
	disk.Starts++
	c.nonce++
	c.machines[disk.ID], c.disks[disk.ID] = New(*disk, "", c.nonce, c.now), disk
	return c.machines[disk.ID]
}

// run lets a failover's worth of time pass. A machine that has failed stores nothing.
func (c *cluster) run() {
	for end := c.now.Add(8 * time.Second); c.now < end; c.now = c.now.Add(50 * time.Millisecond) {
		for id := ID(1); id < 10; id++ {
			m := c.machines[id]
			if m == nil || m.Err() != nil {
				continue
			}
			m.Tick(c.now)
			if state, changed := m.Unsaved(); changed && m != c.hung {
				*c.disks[id] = state
				m.Saved(c.now)
			}
			sends := m.Sends
			m.Sends = nil
			for i := range sends {
				if to := c.machines[sends[i].To]; to != nil {
					to.Receive(id, &sends[i].Message, c.now)
				}
			}
		}
	}
}

func (c *cluster) wantServing(t *testing.T, m *Machine) {
	t.Helper()
	c.run()
	if m.Err() != nil || m.LeaseEnd() <= c.now {
		t.Fatalf("member %v has no lease: %v", m.ID(), m.Err())
	}
}

func (c *cluster) wantRefused(t *testing.T, m *Machine, want error) {
	t.Helper()
	c.run()
	if !errors.Is(m.Err(), want) || m.LeaseEnd() != 0 {
		t.Fatalf("member %v was not refused: %v", m.ID(), m.Err())
	}
}
