package node

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/history"
	"github.com/ralock/ralock/internal/listing"
	"github.com/ralock/ralock/membership"
)

// A member pushes its own runs to all the others. That can be lost, and does not reach
// one that is away or yet to join, so each also pulls every line that is new to a few
// neighbours. Those do the same, so a line reaches all even if its host is gone.

const (
	// maxUnsent bounds a push. The others pull what a flood leaves over.
	maxUnsent  = 1024
	neighbours = 3
	pullEvery  = 5 * time.Second
	pageWait   = time.Second
	// runsPageSize leaves room in a frame for one more line, and for quoting it all.
	runsPageSize = 32 << 10
)

// historySource is how much of a peer's history this node has had.
type historySource struct {
	turn     semaphore // guards the rest
	process  uint64    // in which the cursors count
	all, own history.Cursor
}

// page returns the text of some lines after a cursor: of one member, or of all if that is 0.
func (h *runHistory) page(after history.Cursor, of, cluster membership.ID) (text []byte, next history.Cursor, more bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for place, line := range h.table.Since(after) {
		if of == 0 || line.Lessee.ID == of {
			text = line.Append(text, cluster)
		}
		if len(text) >= runsPageSize {
			return text, place, true
		}
	}
	return text, h.table.End(), false
}

// newest returns the text of a page of the runs that a filter selects.
func (h *runHistory) newest(filter listing.Filter, cluster membership.ID) (text []byte) {
	for _, line := range h.find(filter.Matches) {
		if len(text) >= runsPageSize {
			break
		}
		text = line.Append(text, cluster)
	}
	return text
}

// pushRuns sends the runs of this process to every member in reach.
func (n *Node) pushRuns() {
	var pace batchPace
	for {
		select {
		case <-n.history.toPush:
		case <-n.ctx.Done():
			return
		}
		n.pushUnsent()
		sleep(n.ctx, pace.pause())
	}
}

// pushLastRuns is for a node that stops, which may have just seen its last holder end.
func (n *Node) pushLastRuns() {
	n.addNoted()
	n.pushUnsent()
}

func (n *Node) pushUnsent() {
	h, cluster := n.history, n.clusterID()
	h.mu.Lock()
	unsent := h.unsent
	h.unsent = nil
	h.mu.Unlock()

	var text []byte
	for i := range unsent {
		text = unsent[i].Append(text, cluster)
		if len(text) < runsPageSize && i < len(unsent)-1 {
			continue
		}
		q := question{Kind: askAdd, Lines: string(text)}
		for peer := range n.mesh.Links() {
			n.notify(peer, &q)
		}
		text = text[:0]
	}
}

// addText adds the lines that a peer has sent.
func (n *Node) addText(text string) {
	var lines []history.Line
	cluster := n.clusterID()
	for one := range strings.Lines(text) {
		if line, ok := history.Parse([]byte(strings.TrimSuffix(one, "\n")), cluster); ok {
			lines = append(lines, line)
		}
	}
	if len(lines) > 0 {
		n.addLines(lines...)
	}
}

// runsPage answers a pull.
func (n *Node) runsPage(q *question) answer {
	n.addNoted()
	n.mu.Lock()
	process, self := n.processLocked(), n.site.Members.ID()
	n.mu.Unlock()
	cluster, after := n.clusterID(), q.Cursor
	if cluster == 0 {
		return answer{Error: "it has not joined a cluster"}
	}
	if q.Filter.Name != "" {
		return answer{rows: string(n.history.newest(q.Filter, cluster))}
	}
	if q.Process != process {
		after = 0
	}
	if !q.OwnOnly {
		self = 0
	}
	text, next, more := n.history.page(after, self, cluster)
	return answer{rows: string(text), Cursor: next, More: more, Process: process}
}

// pullRuns keeps up with the neighbours, and catches up at once in a new view.
func (n *Node) pullRuns() {
	n.awaitLoaded(n.ctx)
	for n.ctx.Err() == nil {
		n.mu.Lock()
		outdated := n.viewOutdated
		n.mu.Unlock()
		peers := n.historyPeers()
		for _, peer := range peers[:min(len(peers), neighbours)] {
			n.pull(n.ctx, peer, false)
		}
		select {
		case <-outdated:
			sleep(n.ctx, 100*time.Millisecond) // views come in bursts
		case <-time.After(pullEvery):
		case <-n.ctx.Done():
		}
	}
}

// historyPeers returns the members in reach, in the order that they follow this one
// in a ring. It forgets the cursors of former members.
func (n *Node) historyPeers() (peers []membership.ID) {
	n.mu.Lock()
	view, self := n.view, n.site.Members.ID()
	n.mu.Unlock()
	if view == nil {
		return nil
	}
	links := n.mesh.Links()
	for _, m := range view.Members {
		if _, linked := links[m.ID]; linked {
			peers = append(peers, m.ID)
		}
	}
	h := n.history
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.sources, func(id membership.ID, _ *historySource) bool {
		_, stays := view.Find(id)
		return !stays
	})
	next, _ := slices.BinarySearch(peers, self)
	return slices.Concat(peers[next:], peers[:next])
}

func (h *runHistory) source(peer membership.ID) *historySource {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sources[peer] == nil {
		h.sources[peer] = &historySource{turn: make(semaphore, 1)}
	}
	return h.sources[peer]
}

// pull takes the lines that have changed at a peer, or only those of its own runs.
// After a failure, the next pull goes on from there.
func (n *Node) pull(ctx context.Context, peer membership.ID, ownOnly bool) {
	s := n.history.source(peer)
	for more := true; more; {
		limited, cancel := context.WithTimeout(ctx, pageWait)
		more = n.pullPage(limited, peer, s, ownOnly)
		cancel()
	}
}

// pullName takes a peer's runs of one name.
func (n *Node) pullName(ctx context.Context, peer membership.ID, name string) {
	ctx, cancel := context.WithTimeout(ctx, pageWait)
	defer cancel()
	if page, err := n.ask(ctx, source{id: peer}, &question{Kind: askRuns, Filter: listing.Filter{Name: name}}); err == nil {
		n.addText(page.rows)
	}
}

func (n *Node) pullPage(ctx context.Context, peer membership.ID, s *historySource, ownOnly bool) (more bool) {
	if s.turn.acquire(ctx) != nil {
		return false
	}
	defer s.turn.release()
	q := question{Kind: askRuns, Process: s.process, Cursor: s.all, OwnOnly: ownOnly}
	if ownOnly {
		q.Cursor = max(s.all, s.own)
	}
	page, err := n.ask(ctx, source{id: peer}, &q)
	if err != nil {
		return false
	}
	n.addText(page.rows)
	if page.Process != s.process {
		s.process, s.all, s.own = page.Process, 0, 0
	}
	if ownOnly {
		s.own = page.Cursor
	} else {
		s.all = page.Cursor
	}
	return page.More
}
