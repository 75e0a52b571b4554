package node

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/listing"
)

const (
	// So many listings have pages in memory at once, about listingBytes each.
	maxListings       = 16
	maxClientListings = 2
	listingBytes      = 1 << 20
	// listingPatience is how long a listing keeps its pages for a client that does not read.
	listingPatience = 100 * time.Millisecond
	relinkWait      = 2 * time.Second
)

// merger puts the members' rows in one order. It can let go of its pages, and go
// on later from where it was.
type merger struct {
	node    *Node
	cursors []*cursor
	line    listing.Line
	row     listing.Row
	silent  []string
	// listed is the holds that were passed on for the present name, and may come again.
	listed map[string]bool
}

// cursor is a place in one member's rows.
type cursor struct {
	source
	next   question    // for the page after the last one asked for
	taken  listing.Key // of the last row that was passed on
	coming chan fetched
	page   answer
	head   listing.Row // the next row, if it has a kind
}

type fetched struct {
	answer
	err error
}

func (n *Node) newMerger(sources []source, filter listing.Filter, holdersOnly bool) *merger {
	m := &merger{node: n, silent: []string{}, listed: map[string]bool{}}
	for _, s := range sources {
		first := question{Kind: askPage, Filter: filter, HoldersOnly: holdersOnly, Bytes: listingBytes / 2 / len(sources)}
		m.cursors = append(m.cursors, &cursor{source: s, next: first})
	}
	return m
}

// fetch asks for a cursor's next page, so that it comes while this one is used.
func (m *merger) fetch(ctx context.Context, c *cursor) {
	q, coming := c.next, make(chan fetched, 1)
	c.coming = coming
	go func() {
		a, err := m.node.ask(ctx, c.source, &q)
		// A listing that is under way outlasts the remaking of a link.
		for began := time.Now(); err != nil && q.Index != 0 && time.Since(began) < relinkWait && sleep(ctx, retryAfter); {
			a, err = m.node.ask(ctx, c.source, &q)
		}
		coming <- fetched{a, err}
	}()
}

// resume asks each member for the rows that have not been passed on.
func (m *merger) resume(ctx context.Context) {
	for _, c := range m.cursors {
		c.next.After = c.taken
		m.fetch(ctx, c)
	}
}

// pause lets go of all pages.
func (m *merger) pause() {
	for _, c := range m.cursors {
		c.coming, c.page, c.head, c.next.After = nil, answer{}, listing.Row{}, listing.Key{}
		c.taken.Name, c.taken.Hold = strings.Clone(c.taken.Name), strings.Clone(c.taken.Hold)
	}
	m.row = listing.Row{Key: listing.Key{Name: strings.Clone(m.row.Name)}}
	m.line.Detach()
}

// advance finds a cursor's next row, unless it has no more.
func (m *merger) advance(ctx context.Context, c *cursor) error {
	for c.page.rows == "" {
		if c.coming == nil {
			return nil
		}
		got := <-c.coming
		c.page, c.coming = got.answer, nil
		if got.err != nil {
			return got.err
		}
		if got.More {
			var last listing.Row
			rows := strings.TrimSuffix(got.rows, "\n")
			if err := last.Parse(rows[strings.LastIndexByte(rows, '\n')+1:]); err != nil {
				return err
			}
			c.next.After, c.next.Index = last.Key, got.Index
			m.fetch(ctx, c)
		}
	}
	var line string
	line, c.page.rows, _ = strings.Cut(c.page.rows, "\n")
	return c.head.Parse(line)
}

// take returns the next row, which is good until the next call, or nil at the end.
// A record and its claim come to one row: the run that holds, or the record that is being written.
func (m *merger) take(ctx context.Context) *listing.Row {
	for first := m.first(ctx); first != nil; first = m.first(ctx) {
		if first.head.Name != m.row.Name {
			clear(m.listed)
		}
		m.row, first.taken, first.head.Kind = first.head, first.head.Key, ""
		if m.listed[m.row.Hold] {
			continue
		}
		if m.row.Hold != "" && (!m.row.IsRecord() || m.row.Kept == pendingRecord) {
			m.listed[strings.Clone(m.row.Hold)] = true
		}
		m.line.Add(&m.row)
		return &m.row
	}
	return nil
}

// first returns the cursor that has the next row, or nil.
func (m *merger) first(ctx context.Context) (first *cursor) {
	m.cursors = slices.DeleteFunc(m.cursors, func(c *cursor) bool {
		if c.head.Kind == "" && m.advance(ctx, c) != nil {
			m.silent = append(m.silent, c.name)
			slices.Sort(m.silent)
			m.silent = slices.Compact(m.silent)
			return true
		}
		if c.head.Kind != "" && (first == nil || before(&c.head, &first.head)) {
			first = c
		}
		return c.head.Kind == ""
	})
	return first
}

// before puts a name's records between its other holders and its waiters.
func before(a, b *listing.Row) bool {
	if order := cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Seq, b.Seq)); order != 0 {
		return order < 0
	}
	return b.IsRecord() || !a.IsRecord() && a.Age > b.Age
}

// admitListing waits for a client's turn to have pages in memory.
func (n *Node) admitListing(r *reply) (done func(), err error) {
	if err := r.session.listings.acquire(r.ctx); err != nil {
		return nil, err
	}
	if err := n.listings.acquire(r.ctx); err != nil {
		r.session.listings.release()
		return nil, err
	}
	return func() {
		n.listings.release()
		r.session.listings.release()
	}, nil
}

// serveListing sends a client the cluster's holders and waiters.
func (n *Node) serveListing(r *reply, filter listing.Filter, f format) (last string, err error) {
	sources, err := n.listingSources()
	m := n.newMerger(sources, filter, false)
	for last == "" && err == nil {
		err = r.awaitRoom(r.ctx)
		if err == nil {
			last, err = n.sendWhileRead(r, m, f)
		}
	}
	return last, err
}

// sendWhileRead returns the end of the listing, or "" if the client has stalled.
func (n *Node) sendWhileRead(r *reply, m *merger, f format) (last string, err error) {
	done, err := n.admitListing(r)
	if err != nil {
		return "", err
	}
	defer done()
	if r.blocked() != nil { // the client's other calls have used the room
		return "", nil
	}
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	m.resume(ctx)
	defer m.pause()

	var part []byte
	for row := m.take(ctx); row != nil; row = m.take(ctx) {
		part = f.row(part, row)
		if len(part) < partSize {
			continue
		}
		r.send(string(part))
		part = part[:0]
		runtime.Gosched() // an agent has one thread, and its heartbeats must not wait for whole time slices
		patience, cancel := context.WithTimeout(ctx, listingPatience)
		stalled := r.awaitRoom(patience) != nil
		cancel()
		if stalled {
			return "", nil
		}
	}
	return string(f.end(part, m.silent)), ctx.Err()
}

// locks returns a sample of the cluster's holders, which is empty only if it has none.
// The ledger's records are not among them.
func (n *Node) locks(name string) (client.Listing, error) {
	sources, err := n.sources()
	if err != nil {
		return client.Listing{}, err
	}
	m := n.newMerger(sources, listing.Filter{Name: name}, true)
	m.resume(n.ctx)
	var locks []client.LockInfo
	if row := m.take(n.ctx); row != nil {
		locks = append(locks, client.LockInfo{Name: row.Name, Holders: []client.Claim{claimOf(row)}})
	}
	return client.Listing{Locks: locks, Silent: m.silent}, nil
}
