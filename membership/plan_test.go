package membership

import (
	"errors"
	"testing"

	"github.com/ralock/ralock/internal/lock"
)

func TestTheViewRecordsTheVersionThatAllSpeak(t *testing.T) {
	c := newCluster(3)
	upgrade := func(id ID, want Version) {
		t.Helper()
		m := c.start(c.disks[id])
		m.speaks = MaxVersion + 1
		c.wantServing(t, m)
		if got := m.View().Version; got != want {
			t.Fatalf("after member %v the version is %d, want %d", id, got, want)
		}
	}
	delete(c.machines, 3) // it still counts while it is down
	upgrade(1, MaxVersion)
	upgrade(2, MaxVersion)
	before := c.machines[1].View()
	upgrade(3, MaxVersion+1)

	c.wantRefused(t, c.start(&State{ID: 4, Name: "older", View: before}), ErrTooOld)
	c.wantRefused(t, c.start(c.disks[3]), ErrTooOld)
}

func TestTheLastEpochIsNamedAsTheCause(t *testing.T) {
	view := activeView(3)
	if view.IsShortOfEpochs() {
		t.Error("a new cluster is short of epochs")
	}
	view.Epoch = lock.MaxEpoch - 10
	m := New(State{ID: 1, Starts: 1, View: view}, "", 0, 1)
	if err := m.Recover(0, 1); !errors.Is(err, ErrNoEpochs) || !view.IsShortOfEpochs() {
		t.Errorf("got %v", err)
	}
}

func TestMembersChangeOnlyOnceTheLedgerHasSettled(t *testing.T) {
	c := newCluster(1)
	founder := c.machines[1]
	founder.SetLedgerEpoch(0)
	for id := ID(2); id <= 3; id++ {
		c.start(&State{ID: id, Name: id.String(), View: founder.View()}).SetLedgerEpoch(0)
	}
	for _, want := range []int{2, 3} {
		c.run()
		if got := len(founder.View().Members); got != want {
			t.Fatalf("there are %d members, and should be %d", got, want)
		}
		founder.SetLedgerEpoch(founder.View().Since)
	}
}

func TestAStandInNeverComesToServe(t *testing.T) {
	c := newCluster(3)
	delete(c.machines, 2)
	c.run()
	m := c.machines[3]
	m.SetWish(Stop, c.now)
	c.run()
	standIn := m.Incarnation()
	if _, active := m.View().FindLessee(Lessee{3, standIn}); !active {
		t.Fatal("it does not stand in")
	}
	m.SetWish(Serve, c.now)
	if m.Incarnation() == standIn || m.LeaseEnd() != 0 {
		t.Error("it serves under an incarnation that any view may take down")
	}
	c.wantServing(t, m)
}
