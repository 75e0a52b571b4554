package node

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/history"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
)

// Every member keeps the whole history. Under the node's mutex a run's start or end is
// only queued. Goroutines of their own take it from there to the table (this file), to
// the other members (history_share.go) and to the disk (history_disk.go), so that none
// of that can hold up a lock. history_list.go answers clients.

// maxNoted bounds the queue. The end of a run whose start got in is always queued.
const maxNoted = 16384

// runHistory is a node's part in the history.
type runHistory struct {
	// The node's mutex guards these.
	running map[uint64]*history.Line // by the claim's id
	noted   []history.Line
	clock   history.Clock

	adding                sync.Mutex // held from taking the queue until it is in the table
	toAdd, toPush, toSave wakeup
	saveNow               chan chan struct{} // takes what to close once all is saved
	loaded                chan struct{}      // closed once the disk has been read
	listings              semaphore

	mu      sync.Mutex
	table   history.Table
	unsent  []history.Line
	sources map[membership.ID]*historySource
}

func newRunHistory() *runHistory {
	return &runHistory{
		running: map[uint64]*history.Line{}, sources: map[membership.ID]*historySource{},
		toAdd: newWakeup(), toPush: newWakeup(), toSave: newWakeup(),
		saveNow: make(chan chan struct{}), loaded: make(chan struct{}), listings: make(semaphore, maxListings),
	}
}

// wakeup tells a goroutine that there is work, and never waits for it.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

func (n *Node) startHistory() {
	n.tasks.Go(n.addRuns)
	n.tasks.Go(n.pushRuns)
	n.tasks.Go(n.pullRuns)
	n.saving.Go(n.saveRuns)
}

// noteRunLocked queues the start or the end of a claim that runs a program.
func (n *Node) noteRunLocked(change core.Change, now clock.Time) {
	h, c := n.history, change.Claim
	run := h.running[c.ID]
	switch {
	case change.Kind == core.Entered && len(h.noted) < maxNoted:
		run = n.startOfRunLocked(c, now)
		h.running[c.ID] = run
	case change.Kind == core.Finished && run != nil:
		run.Outcome, run.ExitStatus = outcomeOf(c)
		run.Ended = run.Started + c.Age(now).Microseconds()
		delete(h.running, c.ID)
	case (change.Kind == core.Moved || change.Kind == core.Freed) && run != nil:
		run.Outcome = history.Lost // unless another member has taken it over, and says more
		delete(h.running, c.ID)
	default:
		return
	}
	h.noted = append(h.noted, *run)
	h.toAdd.send()
}

func (n *Node) startOfRunLocked(c *core.Claim, now clock.Time) *history.Line {
	r, members, wall := &c.Request, n.site.Members, time.Now().UnixMicro()
	return &history.Line{
		ID: runID(c.Hold), Name: r.Name, Also: history.JoinNames(r.Also), Command: ipc.ProgramName(r.Program), Label: r.Label,
		Start: history.Start{
			Order: n.history.clock.Next(wall), Started: wall - c.Age(now).Microseconds(),
			Host: c.Session.Host, User: c.Session.User, Resumed: c.Resumed,
		},
		Report: history.Report{
			Lessee: membership.Lessee{ID: members.ID(), Incarnation: members.Incarnation()}, Epoch: members.View().Epoch,
			Attempt: c.Session.Attempt(), Token: c.Token, Outcome: history.Running, ExitStatus: history.NoStatus,
		},
	}
}

// runID is the same for all copies of a lock, and gives away nothing of its secret.
func runID(hold core.Hold) uint64 {
	if hold == (core.Hold{}) {
		return rand.Uint64()
	}
	sum := sha256.Sum256(fmt.Append(nil, "run ", hold))
	return binary.BigEndian.Uint64(sum[:])
}

func outcomeOf(c *core.Claim) (_ history.Outcome, exitStatus int) {
	exitStatus = history.NoStatus
	if c.HasExitStatus {
		exitStatus = c.ExitStatus
	}
	switch {
	case c.Outcome == ipc.Unused && exitStatus <= 0:
		return history.Unused, exitStatus
	case c.WasLost:
		return history.Lost, exitStatus
	case c.Outcome == ipc.Done:
		return history.Done, exitStatus
	}
	return history.Failed, exitStatus // a command that could not be started, too
}

// addRuns takes this node's runs from the queue to the table.
func (n *Node) addRuns() {
	for {
		select {
		case <-n.history.toAdd:
			n.addNoted()
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) addNoted() {
	h := n.history
	h.adding.Lock()
	defer h.adding.Unlock()
	n.mu.Lock()
	noted := h.noted
	h.noted = nil
	n.mu.Unlock()

	for _, run := range noted {
		h.mu.Lock()
		h.table.Add(run)
		if len(h.unsent) < maxUnsent {
			h.unsent = append(h.unsent, run)
		}
		h.mu.Unlock()
	}
	if len(noted) > 0 {
		h.toPush.send()
		h.toSave.send()
	}
}

// addLines merges lines that were made elsewhere, or by an earlier process. It returns the
// end of the table before and after.
func (n *Node) addLines(lines ...history.Line) (before, after history.Cursor) {
	h := n.history
	var latest int64
	h.mu.Lock()
	before = h.table.End()
	for _, line := range lines {
		h.table.Add(line)
		latest = max(latest, line.Order)
	}
	after = h.table.End()
	h.mu.Unlock()
	h.toSave.send()

	n.mu.Lock()
	defer n.mu.Unlock()
	h.clock.Observe(latest, time.Now().UnixMicro())
	return before, after
}

// LastSuccess returns when a run under a name last ended well, as far as this node has
// heard, or else the zero time.
func (n *Node) LastSuccess(name string) time.Time {
	h := n.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if line := h.table.LastSuccess(name); line != nil {
		return time.UnixMicro(line.Ended)
	}
	return time.Time{}
}

// clusterID returns 0 until the node has joined.
func (n *Node) clusterID() membership.ID {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.view == nil {
		return 0
	}
	return n.view.Cluster
}

// batchPace lets a few batches follow each other closely, and then one a second. So
// on a quiet host a start goes out at once, and leaves a trace if the host dies.
type batchPace struct{ paidUntil time.Time }

// pause returns how long to wait after a batch.
func (p *batchPace) pause() time.Duration {
	const burst = 16
	now := time.Now()
	if p.paidUntil.Before(now) {
		p.paidUntil = now
	}
	p.paidUntil = p.paidUntil.Add(time.Second)
	return p.paidUntil.Sub(now) - burst*time.Second
}
