package node

import (
	"bytes"
	"context"
	"time"

	"github.com/ralock/ralock/internal/history"
	"github.com/ralock/ralock/membership"
)

// historyFile is how the history on the disk stands. Changed lines are appended to it,
// and it is written afresh once a third of it is outdated.
type historyFile struct {
	cluster membership.ID
	saved   history.Cursor
	lines   int
	damaged bool
	failing bool
}

// saveRuns reads the history from the disk, and then keeps it there.
func (n *Node) saveRuns() {
	// Each try can fill a nearly full disk for a moment, and votes need the room more.
	const retryAfter = time.Minute
	if n.await(n.ctx, func() bool { return n.view != nil }) != nil {
		return
	}
	file := historyFile{cluster: n.clusterID()}
	n.loadRuns(&file)
	close(n.history.loaded)
	if n.ctx.Err() != nil { // the table may lack some of the file
		return
	}

	var pace batchPace
	changed := n.history.toSave // nil during a pause
	var pauseOver <-chan time.Time
	for n.ctx.Err() == nil {
		select {
		case <-changed:
			n.saveChangedRuns(&file)
			pause := pace.pause()
			if file.failing {
				n.history.toSave.send()
				pause = retryAfter
			}
			changed, pauseOver = nil, time.After(pause)
		case <-pauseOver:
			changed = n.history.toSave
		case saved := <-n.history.saveNow:
			n.addNoted()
			n.saveChangedRuns(&file)
			close(saved)
		case <-n.ctx.Done():
		}
	}
	n.addNoted()
	n.saveChangedRuns(&file)
}

// awaitRunsSaved waits until the runs so far are on the disk, or ctx ends.
func (n *Node) awaitRunsSaved(ctx context.Context) {
	saved := make(chan struct{})
	select {
	case n.history.saveNow <- saved:
	case <-ctx.Done():
	}
	select {
	case <-saved:
	case <-ctx.Done():
	}
}

// awaitLoaded waits for the disk to be read, unless it hangs.
func (n *Node) awaitLoaded(ctx context.Context) {
	select {
	case <-n.history.loaded:
	case <-time.After(hungAfter):
	case <-ctx.Done():
	}
}

func (n *Node) loadRuns(file *historyFile) {
	damaged := 0
	err := n.dir.ReadHistory(history.MaxText, func(text []byte) bool {
		line, ok := history.Parse(text, file.cluster)
		file.lines++
		if !ok {
			damaged++
			return n.ctx.Err() == nil
		}
		// If a new line has come in meanwhile, the rest is saved a second time.
		before, after := n.addLines(line)
		if before == file.saved {
			file.saved = after
		}
		return n.ctx.Err() == nil
	})
	if err != nil || damaged > 0 {
		n.log.Warn().Err(err).Int("lines", damaged).Msg("some of the stored history is unreadable; the other members fill it in")
		file.damaged = true
		n.history.toSave.send()
	}
}

func (n *Node) saveChangedRuns(file *historyFile) {
	h := n.history
	h.mu.Lock()
	end, live := h.table.End(), h.table.Len()
	h.mu.Unlock()
	if end == file.saved && !file.damaged {
		return
	}

	const slack = 1000 // lines; a small file is not worth writing afresh
	next, write := *file, n.dir.AppendHistory
	if file.damaged || file.lines > live+live/2+slack {
		next, write = historyFile{cluster: file.cluster}, n.dir.ReplaceHistory
	}
	err := write(func(yield func([]byte) bool) {
		for next.saved < end {
			var text []byte
			text, next.saved, _ = h.page(next.saved, 0, file.cluster)
			next.lines += bytes.Count(text, []byte("\n"))
			if !yield(text) {
				return
			}
		}
	})
	if err == nil {
		next.failing = false
		*file = next
		return
	}
	if !file.failing {
		n.log.Warn().Err(err).Msg("cannot store the history; locks are not affected")
	}
	file.failing = true
}
