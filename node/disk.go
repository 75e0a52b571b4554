package node

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

const (
	// probeEvery is how often an unchanged state is written again. Otherwise a
	// bad disk would show only when a failover needs this node's vote.
	probeEvery = 15 * time.Second
	// hungAfter is how long a write may take before the disk counts as failing.
	hungAfter = 5 * time.Second
	// retryEvery is the pause after a write has failed.
	retryEvery = 250 * time.Millisecond
)

var errDiskHung = fmt.Errorf("a write to the data directory has not finished in %v", hungAfter)

// saveChanges writes the node's view and vote whenever they change, and probes
// the disk in between. While the disk fails the node casts no vote, but keeps
// its lease and its locks.
func (n *Node) saveChanges(stored membership.State, keys wire.Keyring) {
	// The first change needs word from the cluster, which proves a given key right.
	storedKeys, _ := readKeys(n.dir.KeyPath())
	keyIsNew := !bytes.Equal(storedKeys.File(), keys.File())
	save := func(state membership.State) error {
		if keyIsNew {
			if err := n.dir.SaveKey(keys.File()); err != nil {
				return err
			}
			keyIsNew = false
		}
		return n.dir.Save(state)
	}

	due := time.NewTimer(probeEvery)
	defer due.Stop()
	for wake := n.saves; ; {
		probe := false
		select {
		case <-wake:
		case <-due.C:
			probe = true
		case <-n.ctx.Done():
			return
		}
		n.mu.Lock()
		state, changed := n.site.Members.Unsaved()
		n.mu.Unlock()

		var err error
		switch {
		case changed:
			err = n.watchWrite(func() error { return save(state) })
		case probe:
			err = n.watchWrite(func() error { return n.dir.Save(stored) })
		default:
			continue
		}
		if err != nil {
			wake = nil
			due.Reset(retryEvery)
			continue
		}
		if changed {
			stored = state
			n.update((*membership.Machine).Saved)
		}
		wake = n.saves
		due.Reset(probeEvery)
	}
}

// watchWrite runs a write, and reports how the disk stands, also while it hangs.
func (n *Node) watchWrite(write func() error) error {
	reported := make(chan struct{})
	watchdog := time.AfterFunc(hungAfter, func() {
		n.reportDisk(errDiskHung)
		close(reported)
	})
	err := write()
	if !watchdog.Stop() {
		<-reported
	}
	n.reportDisk(err)
	return err
}

func (n *Node) reportDisk(err error) {
	n.apply(func(now core.Now) {
		failing, wasFailing := err != nil, n.diskErr != nil
		n.diskErr = err
		if failing == wasFailing {
			return
		}
		n.site.Update(now, func(m *membership.Machine, t clock.Time) { m.SetDiskFailing(failing, t) })
		if failing {
			n.later(func() { n.log.Error().Err(err).Msg("this node cannot vote until its disk works again") })
		} else {
			n.later(func() { n.log.Info().Msg("the disk works again") })
		}
	})
}

// closeDir does not wait for a hung disk. The directory then stays locked until
// the write returns, since it could land on top of a later process's vote.
func (n *Node) closeDir() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		n.saving.Wait()
		if err := n.saveLast(); err != nil {
			n.log.Error().Err(err).Msg("cannot update the data directory")
		}
		n.dir.Close()
	}()

	patience := hungAfter
	n.mu.Lock()
	if errors.Is(n.diskErr, errDiskHung) {
		patience = retryEvery
	}
	n.mu.Unlock()
	select {
	case <-closed:
	case <-time.After(patience):
		n.log.Error().Err(errDiskHung).Msg("stopping without waiting for the disk")
	}
}

// saveLast leaves the directory as the next start should find it.
func (n *Node) saveLast() error {
	if n.site == nil {
		return nil
	}
	return errors.Join(n.closeLedger(), n.saveLastState())
}

func (n *Node) saveLastState() error {
	n.mu.Lock()
	state, changed := n.site.Members.Unsaved()
	left, failed := n.left, n.err != nil
	n.mu.Unlock()
	switch {
	case left:
		return n.dir.Forget()
	case changed && (!failed || state.Lineage.Copied):
		return n.dir.Save(state)
	}
	return nil
}
