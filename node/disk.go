package node

import (
	"bytes"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// saveChanges writes the node's view and vote whenever they change. While the
// disk fails the node casts no vote, but keeps its lease and its locks.
func (n *Node) saveChanges(keys wire.Keyring) {
	// The first change needs word from the cluster, which proves a given key right.
	stored, _ := readKeys(n.dir.KeyPath())
	keyIsNew := !bytes.Equal(stored.File(), keys.File())
	for {
		select {
		case <-n.saves:
		case <-n.ctx.Done():
			return
		}
		n.mu.Lock()
		state, changed := n.site.Members.Unsaved()
		n.mu.Unlock()
		if !changed {
			continue
		}
		var err error
		if keyIsNew {
			err = n.dir.SaveKey(keys.File())
			keyIsNew = err != nil
		}
		if err == nil {
			err = n.dir.Save(state)
		}
		n.step(func(now core.Now) {
			if err != nil && n.diskErr == nil {
				n.later(func() { n.log.Error().Err(err).Msg("this node cannot vote until its disk works again") })
			} else if err == nil && n.diskErr != nil {
				n.later(func() { n.log.Info().Msg("the disk works again") })
			}
			if n.diskErr = err; err == nil {
				n.site.Update(now, (*membership.Machine).Saved)
			}
		})
		if err != nil {
			time.Sleep(250 * time.Millisecond)
		}
	}
}

// saveLast leaves the directory as the next start should find it. Only the
// stopping goroutine is running by now.
func (n *Node) saveLast() {
	if n.site == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	if state, changed := n.site.Members.Unsaved(); n.left {
		err = n.dir.Forget()
	} else if changed && n.err == nil {
		err = n.dir.Save(state)
	}
	if err != nil {
		n.log.Error().Err(err).Msg("cannot update the data directory")
	}
}
