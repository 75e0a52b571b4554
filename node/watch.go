package node

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/listing"
)

// A watch follows the holders of one filter for all of this node's watchers of it
// (watcher.go). It has a goroutine for each member, which lists that member's
// holders and then keeps a question for news open. So no member waits for another.

const (
	// maxFollowers bounds watches times members.
	maxFollowers = 8192
	// maxWatched bounds the bytes of all boards, apart from those that are small.
	maxWatched = 48 << 20
	smallBoard = 8 << 10

	// A member is shown as silent once it has failed to answer for so long, which
	// is more than it takes to remake a link.
	silenceShown = 500 * time.Millisecond
	retryAfter   = 25 * time.Millisecond

	// Each change in an answer is shown by itself, if they are few and the board is not large.
	fewChanges = 32
	largeBoard = 1 << 20
	// A watch keeps its latest listings for watchers that are a little behind.
	fewestKept = 3
	keptBytes  = 16 << 10
)

var errTooMuchWatched = fmt.Errorf("this agent's watchers follow over %d MiB of holders, which is the limit; watch fewer names", maxWatched>>20)

// watches are a node's. Its mutex is taken before a watch's, and before the node's.
type watches struct {
	count, watchers, bytes atomic.Int64

	mu         sync.Mutex
	byFilter   map[listing.Filter]*watch
	stopChecks context.CancelFunc
}

func newWatches() *watches { return &watches{byFilter: map[listing.Filter]*watch{}} }

type watch struct {
	node     *Node
	filter   listing.Filter
	ctx      context.Context
	end      context.CancelCauseFunc
	watchers int // under the mutex of watches

	mu        sync.Mutex
	followers map[source]*follower
	board     *listing.Board
	counted   int      // the board's part of watches.bytes
	shown     []string // the latest listings
	serial    int      // how many there have been
	digest    uint64
	changed   chan struct{} // closed at the next
	timer     *time.Timer   // for a change that needs no news
}

// follower is a watch's link to one member.
type follower struct {
	source
	stop          context.CancelFunc
	feed, opening uint64 // see question
	// Under the watch's mutex:
	heard, silent bool
}

// onBoard returns the member that the follower's rows are posted as.
func (f *follower) onBoard() uint64 {
	if f.records {
		return listing.Ledger
	}
	return uint64(f.id)
}

// joinWatch returns the watch of a filter, which lasts until all have left.
func (n *Node) joinWatch(filter listing.Filter) (w *watch, leave func(), err error) {
	all := n.watches
	all.mu.Lock()
	defer all.mu.Unlock()
	sources, err := n.listingSources()
	if err != nil {
		return nil, nil, err
	}
	w = all.byFilter[filter]
	if w == nil {
		if most := maxFollowers / max(len(sources), 4); len(all.byFilter) >= most {
			return nil, nil, fmt.Errorf("this agent already watches %d different names and prefixes, which is the limit", most)
		}
		w = &watch{node: n, filter: filter, followers: map[source]*follower{}, board: listing.NewBoard(), changed: make(chan struct{})}
		w.ctx, w.end = context.WithCancelCause(n.ctx)
		w.follow(sources)
		if len(all.byFilter) == 0 {
			ctx, cancel := context.WithCancel(n.ctx)
			all.stopChecks = cancel
			n.clientWork.Go(func() { n.keepWatchesInView(ctx) })
		}
		all.byFilter[filter] = w
		all.count.Add(1)
	}
	w.watchers++
	all.watchers.Add(1)
	return w, func() { all.leave(w) }, nil
}

func (all *watches) leave(w *watch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.watchers.Add(-1)
	w.watchers--
	if w.watchers > 0 {
		return
	}
	w.end(nil)
	w.mu.Lock()
	all.bytes.Add(int64(-w.counted))
	w.mu.Unlock()
	delete(all.byFilter, w.filter)
	all.count.Add(-1)
	if len(all.byFilter) == 0 {
		all.stopChecks()
	}
}

// keepWatchesInView makes the watches follow the members of each new view.
func (n *Node) keepWatchesInView(ctx context.Context) {
	for {
		n.mu.Lock()
		outdated := n.viewOutdated
		n.mu.Unlock()

		n.watches.mu.Lock()
		sources, _ := n.listingSources()
		for _, w := range n.watches.byFilter {
			w.follow(sources)
		}
		n.watches.mu.Unlock()

		select {
		case <-outdated:
		case <-ctx.Done():
			return
		}
	}
}

// follow starts and stops followers. A member that is down has no holders.
func (w *watch) follow(sources []source) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.followers {
		if !slices.Contains(sources, f.source) {
			f.stop()
			delete(w.followers, f.source)
			if !f.records { // those stand until their next source has listed them
				w.board.Clear(f.onBoard())
			}
		}
	}
	for _, s := range sources {
		if w.followers[s] == nil {
			ctx, stop := context.WithCancel(w.ctx)
			f := &follower{source: s, stop: stop, feed: rand.Uint64()} // an earlier process of this node may have left feeds
			w.followers[s] = f
			w.node.clientWork.Go(func() { w.keepFollowing(ctx, f) })
		}
	}
	w.showLocked()
}

// update changes the board for a follower that has not been stopped. If that takes
// long it rests for longer, so a large board leaves most of the time to locks.
func (w *watch) update(ctx context.Context, change func()) {
	w.mu.Lock()
	began := boottime.Now()
	if ctx.Err() == nil {
		change()
	}
	took, large := boottime.Now().Sub(began), w.board.Size() > largeBoard
	w.mu.Unlock()
	if large {
		sleep(ctx, 4*took)
	}
}

func (w *watch) keepFollowing(ctx context.Context, f *follower) {
	defer func() {
		if f.self {
			w.node.closeFeed(questionID{f.id, f.feed})
		} else {
			w.node.notify(f.id, &question{Kind: askClose, Feed: f.feed})
		}
	}()
	silence := time.AfterFunc(silenceShown, func() {
		w.update(ctx, func() {
			f.silent = true
			w.showLocked()
		})
	})
	defer silence.Stop()

	var pace pacer
	for failing := true; ctx.Err() == nil; {
		err := w.list(ctx, f, silence)
		failing = failing && err != nil
		for missed := false; err == nil && !missed; {
			pace.wait(ctx, 20*time.Millisecond+time.Duration(w.node.watches.count.Load())*200*time.Microsecond)
			missed, err = w.takeNews(ctx, f)
		}
		if err == nil {
			continue
		}
		if !failing {
			silence.Reset(silenceShown)
		}
		failing = true
		sleep(ctx, retryAfter+time.Duration(w.node.watches.count.Load())*200*time.Microsecond)
	}
}

// list replaces a member's holders. Its feed starts first, so nothing falls between the two.
func (w *watch) list(ctx context.Context, f *follower, silence *time.Timer) error {
	f.opening++
	if _, err := w.node.ask(ctx, f.source, &question{Kind: askOpen, Feed: f.feed, Opening: f.opening, Filter: w.filter}); err != nil {
		return err
	}
	type arrival struct {
		*listing.Row
		at clock.Time
	}
	var holders []arrival
	all, size := w.node.watches, 0
	defer func() { all.bytes.Add(int64(-size)) }()
	err := w.node.eachHolder(ctx, f.source, w.filter, func(r *listing.Row, page *answer) error {
		isNewPage := len(holders) == 0 || holders[len(holders)-1].at != page.arrived
		if isNewPage && silence.Stop() { // a member with much to list is not silent
			silence.Reset(silenceShown)
		}
		holders = append(holders, arrival{r, page.arrived})
		size += listing.SizeOf(r) / 2 // it is not on a board yet
		if all.bytes.Add(int64(listing.SizeOf(r)/2)) > 2*maxWatched && size > smallBoard {
			w.end(errTooMuchWatched)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	silence.Stop()
	w.update(ctx, func() {
		w.board.Clear(f.onBoard())
		for _, h := range holders {
			w.board.Post(f.onBoard(), h.Row, h.at)
		}
		all.bytes.Add(int64(-size))
		size = 0
		f.heard, f.silent = true, false
		w.showLocked()
	})
	return nil
}

// takeNews waits for a member's news, and reports whether some was dropped.
func (w *watch) takeNews(ctx context.Context, f *follower) (missed bool, err error) {
	news, err := w.node.ask(ctx, f.source, &question{Kind: askNews, Feed: f.feed, Opening: f.opening})
	if err != nil || news.Missed {
		return news.Missed, err
	}
	var rows []*listing.Row
	for row, err := range news.all() {
		if err != nil {
			return false, err
		}
		rows = append(rows, row)
	}
	w.update(ctx, func() {
		oneByOne := !f.records && len(rows) <= fewChanges && w.board.Size() <= largeBoard
		for i, row := range rows {
			// The rows of one change are those of one claim's names.
			if oneByOne && i > 0 && (row.ID != rows[i-1].ID || row.Kind != rows[i-1].Kind) {
				w.showLocked()
			}
			w.board.Post(f.onBoard(), row, news.arrived)
		}
		if w.board.Heard(f.onBoard()) || len(rows) > 0 || f.silent {
			f.silent = false
			w.showLocked()
		}
	})
	return false, nil
}

// showLocked gives the watchers the board, if it has changed. The first listing
// waits until each member has answered or is silent.
func (w *watch) showLocked() {
	if w.ctx.Err() != nil {
		return
	}
	total := w.node.watches.bytes.Add(int64(w.board.Size() - w.counted))
	grew := w.board.Size() > max(w.counted, smallBoard)
	w.counted = w.board.Size()
	if grew && total > maxWatched {
		w.end(errTooMuchWatched)
		return
	}
	for _, f := range w.followers {
		if !f.heard && !f.silent && w.serial == 0 {
			return
		}
	}
	text, digest := w.board.Render(w.silentLocked(), boottime.Now())
	if at := w.board.NextChange(); at != clock.Never {
		w.showAtLocked(at)
	}
	if digest == w.digest {
		return
	}
	w.shown, w.digest = append(w.shown, text), digest
	w.serial++
	size := 0
	for i, text := range slices.Backward(w.shown) {
		size += len(text)
		if size > keptBytes && len(w.shown)-i > fewestKept {
			w.shown = slices.Delete(w.shown, 0, i+1)
			break
		}
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *watch) showAtLocked(at clock.Time) {
	if w.timer != nil {
		w.timer.Stop()
	}
	w.timer = time.AfterFunc(boottime.Until(at), func() { w.update(w.ctx, w.showLocked) })
}

func (w *watch) silentLocked() (names []string) {
	for _, f := range w.followers {
		if f.silent {
			names = append(names, f.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
