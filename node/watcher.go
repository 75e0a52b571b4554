package node

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/listing"
)

// floodBehind is how many listings a watcher misses at once only in a flood of changes.
const floodBehind = 6

// serveWatch sends a client each listing of a watch, or only the latest if it has fallen behind.
func (n *Node) serveWatch(r *reply, filter listing.Filter) error {
	w, leave, err := n.joinWatch(filter)
	if err != nil {
		return err
	}
	defer leave()
	// A watcher that does not read must leave a failed watch too, or nobody could start it again.
	defer context.AfterFunc(w.ctx, r.cancel)()
	var pace pacer
	for seen := 0; r.awaitRoom(r.ctx) == nil; {
		text, serial, changed := w.since(seen)
		if text != "" {
			flooded := seen != 0 && serial-seen > floodBehind
			seen = serial
			if !sendListings(r, text) {
				seen = 0
				continue
			}
			// However many watch, together they get about 5,000 parts a second, or 1,000 in a flood.
			watchers := time.Duration(n.watches.watchers.Load())
			if flooded {
				sleep(r.ctx, watchers*time.Millisecond)
			}
			pace.wait(r.ctx, max(10*time.Millisecond, watchers*200*time.Microsecond))
		}
		select {
		case <-changed:
		case <-r.ctx.Done():
		}
	}
	return cmp.Or(context.Cause(w.ctx), r.ctx.Err())
}

// sendListings reports false if the client was too slow. It then starts again from
// the latest listing, since each slow client could keep another old one in memory.
func sendListings(r *reply, text string) bool {
	const slowestByte = time.Microsecond
	ctx, cancel := context.WithTimeout(r.ctx, time.Second+time.Duration(len(text))*slowestByte)
	defer cancel()
	before := r.sent
	if r.sendPaced(ctx, text) == nil {
		return true
	}
	if r.sent > before {
		r.send(string((&listing.Row{Kind: listing.Discard}).Append(nil)))
	}
	return false
}

// since returns the listings after the one numbered seen, the number of the last,
// and a channel that is closed when there are more.
func (w *watch) since(seen int) (text string, serial int, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch unseen := w.serial - seen; {
	case unseen == 0:
	case seen == 0 && w.board.Size() <= smallBoard: // with the ages as they are now
		text, _ = w.board.Render(w.silentLocked(), boottime.Now())
	case seen == 0 || unseen > min(len(w.shown), fewChanges) || len(w.shown[len(w.shown)-1]) > partSize:
		text = w.shown[len(w.shown)-1]
	default:
		text = strings.Join(w.shown[len(w.shown)-unseen:], "")
	}
	return text, w.serial, w.changed
}
