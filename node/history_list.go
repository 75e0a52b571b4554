package node

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/history"
	"github.com/ralock/ralock/internal/listing"
	"github.com/ralock/ralock/membership"
)

const (
	// catchUpWait bounds the wait for other members' lines.
	catchUpWait = 5 * time.Second
	// historyPatience is how long a client may take to read a part of the history.
	historyPatience = 10 * time.Second
)

// serveHistory sends a client the runs that a filter selects. Of a run's other names,
// it gives only those that the client may see.
func (n *Node) serveHistory(r *reply, filter listing.Filter, visible func(name string) bool) (last string, err error) {
	if _, err := n.sources(); err != nil {
		return "", err
	}
	n.catchUp(r.ctx, filter.Name)
	h := n.history
	if err := h.listings.acquire(r.ctx); err != nil {
		return "", err
	}
	defer h.listings.release()
	lines := slices.DeleteFunc(h.find(filter.Matches), func(l *history.Line) bool { return !visible(l.Name) })
	n.mu.Lock()
	view := n.view
	n.mu.Unlock()

	text := []byte("[")
	for i, line := range lines {
		if i > 0 {
			text = append(text, ',')
		}
		run := runOf(line, view)
		run.Also = slices.DeleteFunc(run.Also, func(name string) bool { return !visible(name) })
		one, err := json.Marshal(run)
		if err != nil {
			return "", err
		}
		text = append(text, one...)
		if len(text) < partSize {
			continue
		}
		patience, cancel := context.WithTimeout(r.ctx, historyPatience)
		err = r.sendPaced(patience, string(text))
		cancel()
		if err != nil {
			return "", unavailable("the history was not read in time")
		}
		text = text[:0]
		runtime.Gosched() // an agent has one thread, and its heartbeats must not wait for whole time slices
	}
	return string(text) + "]", nil
}

// catchUp asks every member in reach for what it has not passed on yet, so that a run
// shows on any host as soon as it has ended. Given a name it asks only about that,
// which is quick even for a newcomer that has a full table to fetch.
func (n *Node) catchUp(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	var pulling sync.WaitGroup
	for i, peer := range n.historyPeers() {
		if name != "" {
			pulling.Go(func() { n.pullName(ctx, peer, name) })
		} else {
			pulling.Go(func() { n.pull(ctx, peer, i >= neighbours) })
		}
	}
	pulling.Wait()
	n.awaitLoaded(ctx)
	n.addNoted()
}

// find returns the runs that have a wanted name, newest first.
func (h *runHistory) find(wanted func(name string) bool) []*history.Line {
	h.mu.Lock()
	lines := h.table.Find(wanted)
	h.mu.Unlock()
	slices.SortFunc(lines, history.NewestFirst)
	return lines
}

func runOf(l *history.Line, view *membership.View) client.Run {
	run := client.Run{
		Name: l.Name, Also: l.AlsoNames(), Host: l.Host, User: l.User, Command: l.Command, Label: l.Label,
		Token: l.Token, Started: time.UnixMicro(l.Started), Outcome: string(l.OutcomeIn(view)),
	}
	if l.Ended != 0 {
		run.Duration = new(client.Seconds(float64(max(0, l.Ended-l.Started)) / 1e6))
	}
	if l.ExitStatus != history.NoStatus {
		run.ExitStatus = new(l.ExitStatus)
	}
	return run
}
