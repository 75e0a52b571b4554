package node

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/listing"
)

const (
	maxFeeds = 16384
	// A feed with more news than this, or that finds all feeds over their bound,
	// drops it and takes no more. So a flood costs little, however long it lasts.
	maxNews    = 16 << 10
	maxAllNews = 4 << 20
	// A question for news is answered after newsWait even if there is none, and a
	// feed that nobody has asked about for feedLife ends.
	newsWait = answerWait / 2
	feedLife = 3 * newsWait
)

// feed gathers the changes of this node's holders for a member that watches them.
type feed struct {
	filter  listing.Filter
	opening uint64
	records bool // it follows the ledger's records, and not the claims
	news    []news
	changed map[string]bool // the names whose records are news
	size    int
	missed  bool
	ready   chan struct{}
	expiry  *time.Timer
}

type news struct {
	listing.Row
	at clock.Time
}

// feeds are found by name and by prefix, so a change costs nothing for the feeds that do not want it.
type feeds struct {
	byID          map[questionID]*feed
	byFilter      map[listing.Filter][]*feed
	prefixLengths map[int]int // how many feeds have each
	size          int
}

func newFeeds() feeds {
	return feeds{byID: map[questionID]*feed{}, byFilter: map[listing.Filter][]*feed{}, prefixLengths: map[int]int{}}
}

// key returns what a feed is found under.
func (f *feed) key() listing.Filter {
	if f.filter.Name != "" {
		return listing.Filter{Name: f.filter.Name}
	}
	return f.filter
}

func (f *feed) wake() {
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (all *feeds) takeNews(f *feed) []news {
	taken := f.news
	all.size -= f.size
	f.news, f.changed, f.size = nil, nil, 0
	return taken
}

func (n *Node) openFeed(id questionID, q *question) answer {
	filter, opening := q.Filter, q.Opening
	n.mu.Lock()
	defer n.mu.Unlock()
	all := &n.feeds
	if f := all.byID[id]; f != nil && f.opening > opening {
		return answer{Error: "the question is out of date"}
	}
	all.close(id)
	if len(all.byID) >= maxFeeds {
		return answer{Error: "it has too many watchers"}
	}
	f := &feed{filter: filter, opening: opening, records: q.Records, ready: make(chan struct{}, 1), expiry: time.AfterFunc(feedLife, func() { n.closeFeed(id) })}
	all.byID[id] = f
	all.byFilter[f.key()] = append(all.byFilter[f.key()], f)
	if filter.Name == "" {
		all.prefixLengths[len(filter.Prefix)]++
	}
	return answer{}
}

func (n *Node) closeFeed(id questionID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.feeds.close(id)
}

func (all *feeds) close(id questionID) {
	f := all.byID[id]
	if f == nil {
		return
	}
	f.expiry.Stop()
	all.takeNews(f)
	f.missed = true
	f.wake()
	delete(all.byID, id)
	all.byFilter[f.key()] = slices.DeleteFunc(all.byFilter[f.key()], func(other *feed) bool { return other == f })
	if len(all.byFilter[f.key()]) == 0 {
		delete(all.byFilter, f.key())
	}
	if length := len(f.filter.Prefix); f.filter.Name == "" {
		all.prefixLengths[length]--
		if all.prefixLengths[length] == 0 {
			delete(all.prefixLengths, length)
		}
	}
}

// feedLocked passes a change to the feeds that want it.
func (n *Node) feedLocked(change core.Change, now clock.Time) {
	if !change.Claim.Holds() && change.Kind != core.Entered && change.Kind != core.Freed {
		return
	}
	for name := range namesOf(change.Claim) {
		for f := range n.feeds.wanting(name, false) {
			row := n.describeLocked(change.Claim, listing.Key{Name: name, ID: change.Claim.ID}, now)
			if change.Kind == core.Freed {
				row.Kind = listing.Freed
			}
			f.news = append(f.news, news{row, now})
			n.feeds.grow(f, rowSize(&row))
		}
	}
}

// noteRecords tells the feeds of records which names have changed, or that any may have.
func (all *feeds) noteRecords(names []string, replaced bool) {
	if replaced {
		for _, f := range all.byID {
			if f.records {
				all.grow(f, maxNews+1)
			}
		}
	}
	for _, name := range names {
		for f := range all.wanting(name, true) {
			if f.changed == nil {
				f.changed = map[string]bool{}
			}
			if !f.changed[name] {
				f.changed[name] = true
				all.grow(f, rowOverhead+len(name))
			}
		}
	}
}

// wanting yields the feeds of claims, or those of records, that take news of a name.
func (all *feeds) wanting(name string, records bool) iter.Seq[*feed] {
	return func(yield func(*feed) bool) {
		under := func(key listing.Filter) bool {
			for _, f := range all.byFilter[key] {
				if f.records == records && !f.missed && f.filter.Matches(name) && !yield(f) {
					return false
				}
			}
			return true
		}
		more := under(listing.Filter{Name: name})
		for length := range all.prefixLengths {
			more = more && (length > len(name) || under(listing.Filter{Prefix: name[:length]}))
		}
	}
}

// grow counts a feed's latest news.
func (all *feeds) grow(f *feed, size int) {
	f.size += size
	all.size += size
	if f.size > maxNews || all.size > maxAllNews {
		all.takeNews(f)
		f.missed = true
	}
	f.wake()
}

// describeChangedLocked makes news of the changed names: their records go, and the present ones come.
func (n *Node) describeChangedLocked(f *feed) {
	now, size := boottime.Now(), 0
	for name := range f.changed {
		f.news = append(f.news, news{listing.Row{Kind: listing.Freed, Key: listing.Key{Name: name}}, now})
		for record := range n.firmRecordsLocked(name) {
			row := n.describeRecordLocked(name, record, now)
			f.news = append(f.news, news{row, now})
			size += rowSize(&row)
			if size > maxPage {
				n.feeds.grow(f, size)
				return
			}
		}
	}
}

// awaitNews answers as soon as a feed has something to tell.
func (n *Node) awaitNews(ctx context.Context, id questionID, opening uint64) answer {
	n.mu.Lock()
	f := n.feeds.byID[id]
	n.mu.Unlock()
	if f == nil || f.opening != opening {
		return answer{Missed: true}
	}
	f.expiry.Reset(feedLife)
	select {
	case <-f.ready:
	case <-time.After(newsWait):
	case <-ctx.Done():
		return answer{Error: "it is stopping"}
	}
	n.mu.Lock()
	n.describeChangedLocked(f)
	taken, missed := n.feeds.takeNews(f), f.missed
	n.mu.Unlock()
	rows, now := make([]listing.Row, len(taken)), boottime.Now()
	for i, item := range taken {
		rows[i] = item.Row
		rows[i].Age += now.Sub(item.at)
	}
	return answer{rows: lines(rows), Missed: missed}
}
