package node

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/history"
	"github.com/ralock/ralock/internal/listing"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// No node knows who holds a lock elsewhere, so to list (listing.go), break
// (break.go) or watch (watch.go), it asks every member, itself included. A member
// answers with a page of its claims (page.go), or with its news (feed.go). Each
// question has one answer, of one frame, so nobody is sent more than it asked for.

// questionState is all that calls and questions need.
type questionState struct {
	// These need no mutex, or have their own.
	adminGroup uint32
	unread     *netio.Budget
	listings   semaphore
	questions  *questions
	indexes    *indexes
	pager      *pager
	watches    *watches

	callCount int
	feeds     feeds
}

func newQuestionState() questionState {
	return questionState{
		unread: netio.NewBudget(clientsBacklog), listings: make(semaphore, maxListings),
		questions: &questions{}, indexes: &indexes{}, pager: &pager{}, watches: newWatches(), feeds: newFeeds(),
	}
}

type questionKind string

const (
	askPage  questionKind = "page"  // for rows after a key
	askBreak questionKind = "break" // to break claims, and for their rows
	askOpen  questionKind = "open"  // to start a feed afresh
	askNews  questionKind = "news"  // for a feed's rows, once it has any
	askClose questionKind = "close" // to end a feed
	askLog   questionKind = "log"   // to log an act
	askEcho  questionKind = "echo"  // for an empty answer
	askRuns  questionKind = "runs"  // for the history's lines after a cursor
	askAdd   questionKind = "add"   // to add lines to the history
)

type question struct {
	Kind   questionKind   `json:"kind"`
	Filter listing.Filter `json:"filter,omitzero"`

	Records     bool        `json:"records,omitempty"` // and not claims
	HoldersOnly bool        `json:"holders_only,omitempty"`
	After       listing.Key `json:"after,omitzero"`
	Index       clock.Time  `json:"index,omitempty"` // from the last page
	Bytes       int         `json:"bytes,omitempty"`

	Process uint64   `json:"process,omitempty"` // in which the ids count
	Claims  []uint64 `json:"claims,omitempty"`
	Act     act      `json:"act,omitzero"`

	Feed uint64 `json:"feed,omitempty"`
	// Opening counts the times that the feed was started afresh. A question that
	// was given up can still arrive, and must not touch the news of a later opening.
	Opening uint64 `json:"opening,omitempty"`

	Cursor  history.Cursor `json:"cursor,omitempty"` // in Process
	OwnOnly bool           `json:"own_only,omitempty"`
	Lines   string         `json:"lines,omitempty"`
}

type answer struct {
	Error   string     `json:"error,omitempty"`
	More    bool       `json:"more,omitempty"`
	Index   clock.Time `json:"index,omitempty"`
	Process uint64     `json:"process,omitempty"`
	Missed  bool       `json:"missed,omitempty"` // the feed has dropped news

	Cursor history.Cursor `json:"cursor,omitempty"` // after the rows

	rows    string
	arrived clock.Time
}

// all yields the answer's rows. Each has memory of its own.
func (a *answer) all() iter.Seq2[*listing.Row, error] {
	return func(yield func(*listing.Row, error) bool) {
		for line := range strings.Lines(a.rows) {
			row := new(listing.Row)
			if !yield(row, row.Parse(strings.Clone(strings.TrimSuffix(line, "\n")))) {
				return
			}
		}
	}
}

// questions are those that peers have yet to answer.
type questions struct {
	lastID atomic.Uint64
	open   sync.Map // of questionID to chan *wire.Exchange
}

type questionID struct {
	peer membership.ID
	id   uint64
}

// answerWait bounds the wait for a member whose link works.
const answerWait = 10 * time.Second

var errNoAnswer = errors.New("no answer")

// source is a member to ask.
type source struct {
	id   membership.ID
	name string
	self bool
	// records says that it is asked for the ledger's records, and not for its claims.
	records bool
}

// sources returns the members that can have claims, and this node.
func (n *Node) sources() ([]source, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.view == nil {
		return nil, unavailable(n.problemLocked())
	}
	all := []source{{id: n.site.Members.ID(), name: n.name, self: true}}
	for _, m := range n.view.Members {
		if m.State != membership.Down && m.ID != all[0].id {
			all = append(all, source{id: m.ID, name: m.Name})
		}
	}
	return all, nil
}

// ask returns a member's answer.
func (n *Node) ask(ctx context.Context, to source, q *question) (a answer, err error) {
	q.Records = to.records
	if to.self {
		a = n.answer(ctx, to.id, q)
	} else {
		a, err = n.askPeer(ctx, to.id, q)
	}
	if err == nil && a.Error != "" {
		err = errors.New(a.Error)
	}
	a.arrived = boottime.Now()
	return a, err
}

// askPeer gives up when the link ends or goes silent.
func (n *Node) askPeer(ctx context.Context, peer membership.ID, q *question) (a answer, err error) {
	key, answered := questionID{peer, n.questions.lastID.Add(1)}, make(chan *wire.Exchange, 1)
	n.questions.open.Store(key, answered)
	defer n.questions.open.Delete(key)
	link := n.mesh.Queue(peer, q.frame(key.id))
	if link == nil {
		return a, errNoAnswer
	}
	link.Post()
	for wait, waited := 100*time.Millisecond, time.Duration(0); waited < answerWait; wait = min(2*wait, time.Second) {
		select {
		case got := <-answered:
			a.rows = got.Rows
			err = json.Unmarshal([]byte(got.Text), &a)
			return a, err
		case <-ctx.Done():
			return a, ctx.Err()
		case <-link.Done():
			return a, errNoAnswer
		case <-time.After(wait):
		}
		waited += wait
		// A member that has begun a long listing is more likely busy than gone.
		if _, works := n.mesh.Links()[peer]; !works && (q.Kind != askPage || q.Index == 0) {
			break
		}
	}
	return a, errNoAnswer
}

// notify sends a question that needs no answer.
func (n *Node) notify(peer membership.ID, q *question) { n.mesh.Send(peer, q.frame(0)) }

func (q *question) frame(id uint64) *wire.Frame {
	text, _ := asJSON(q) // it has only strings and integers
	return &wire.Frame{Class: wire.QueryFrame, Exchange: &wire.Exchange{ID: id, Text: text}}
}

// receiveQuestion takes a peer's question or answer, and never waits.
func (n *Node) receiveQuestion(peer membership.ID, f *wire.Frame) {
	switch got := f.Exchange; f.Class {
	case wire.QueryFrame:
		n.tasks.Go(func() { n.answerPeer(peer, got) })
	case wire.AnswerFrame:
		if answered, open := n.questions.open.LoadAndDelete(questionID{peer, got.ID}); open {
			answered.(chan *wire.Exchange) <- got
		}
	}
}

func (n *Node) answerPeer(peer membership.ID, asked *wire.Exchange) {
	var q question
	var a answer
	if err := json.Unmarshal([]byte(asked.Text), &q); err != nil {
		a.Error = err.Error()
	} else {
		a = n.answer(n.ctx, peer, &q)
	}
	if asked.ID != 0 {
		text, _ := asJSON(a)
		n.mesh.Send(peer, &wire.Frame{Class: wire.AnswerFrame, Exchange: &wire.Exchange{ID: asked.ID, Text: text, Rows: a.rows}})
	}
}

func (n *Node) answer(ctx context.Context, asker membership.ID, q *question) (a answer) {
	switch feed := (questionID{asker, q.Feed}); q.Kind {
	case askPage:
		if q.Records {
			return n.recordsPage(ctx, q)
		}
		a = n.page(q)
	case askBreak:
		a = n.breakClaims(q)
	case askOpen:
		a = n.openFeed(feed, q)
	case askNews:
		a = n.awaitNews(ctx, feed, q.Opening)
	case askClose:
		n.closeFeed(feed)
	case askRuns:
		a = n.runsPage(q)
	case askAdd:
		n.addText(q.Lines)
	case askLog:
		n.logAct(q.Act)
	case askEcho:
	default:
		a.Error = "this agent knows no such question"
	}
	return a
}
