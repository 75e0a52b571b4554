package node

import (
	"testing"

	"github.com/ralock/ralock/internal/listing"
)

// A link that was stuck delivers old questions along with new ones, and each has a goroutine.
func TestQuestionsThatWereGivenUpTakeNoNews(t *testing.T) {
	for _, late := range []questionKind{askOpen, askNews} {
		n := &Node{questionState: newQuestionState()}
		id := questionID{peer: 1, id: 7}
		ask := func(kind questionKind, opening uint64) answer {
			return n.answer(t.Context(), id.peer, &question{Kind: kind, Feed: id.id, Opening: opening})
		}
		ask(askOpen, 2)
		f := n.feeds.byID[id]
		f.news = []news{{Row: listing.Row{Kind: listing.Freed}}}
		f.wake()

		ask(late, 1)
		if got := ask(askNews, 2); got.rows == "" || got.Missed {
			t.Errorf("after a late %q, the answer is %+v", late, got)
		}
		ask(askClose, 0)
	}
}
