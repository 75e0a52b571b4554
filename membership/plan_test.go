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
