package membership

import (
	"testing"
	"time"
)

// startCutOff starts and stops a process that reaches nobody.
func startCutOff(disk *State, times int) {
	for range times {
		disk.Starts++
		m := New(*disk, "", 1000+disk.Starts, 1)
		m.Tick(1)
		if state, changed := m.Unsaved(); changed {
			*disk = state
		}
	}
}

func TestACopyIsRefusedHoweverOftenItStarts(t *testing.T) {
	// In the larger cluster, the member is removed while it is away.
	for _, size := range []int{3, 7} {
		c := newCluster(size)
		original, backup := c.disks[1], *c.disks[1]
		c.wantServing(t, c.start(original))
		delete(c.machines, 1)
		c.run()

		startCutOff(&backup, 50)
		for range 3 { // the refusal is never stored
			c.wantRefused(t, c.start(&backup), ErrCopied)
		}
		startCutOff(original, 5)
		c.wantServing(t, c.start(original))
		if n := len(original.Lineage.Candidates) + len(backup.Lineage.Candidates); n > 0 {
			t.Errorf("%d processes are still on record", n)
		}
	}
}

func TestAProcessIsRecordedBeforeItIsActive(t *testing.T) {
	c := newCluster(3)
	disk := c.disks[1]
	m := c.start(disk)
	c.hung = m
	c.run()
	if m.Participates() {
		t.Error("the process is active")
	}
	c.wantServing(t, c.start(disk))
}

func TestACloneGivesWayForGoodAndTheOriginalNever(t *testing.T) {
	c := newCluster(3)
	disk := *c.disks[1]
	disk.Starts++
	clone := New(disk, "", 99, c.now)
	clone.Cloned(c.now)
	c.machines[1].Cloned(c.now.Add(time.Minute)) // by then it has lost contact
	c.wantServing(t, c.machines[1])

	disk, _ = clone.Unsaved()
	c.wantRefused(t, c.start(&disk), ErrCopied)
}
