package node

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// No node knows who holds a lock elsewhere, so `locks` and `break` ask them all.

// census is one node's holders and waiters.
type census struct {
	At   clock.Time `json:"at"` // on that node's clock
	Rows []row      `json:"rows"`
}

type row struct {
	client.Claim
	Name string `json:"name"`
	Seq  uint64 `json:"seq,omitempty"` // 0 for a holder
}

// survey is a question to one peer.
type survey struct {
	peer   membership.ID
	answer []byte
	done   chan struct{}
}

type surveyState struct {
	surveySlots chan struct{}
	surveys     map[uint64]*survey
	lastSurvey  uint64
}

func newSurveyState() surveyState {
	return surveyState{surveySlots: make(chan struct{}, 4), surveys: map[uint64]*survey{}}
}

func (n *Node) receiveSurvey(peer membership.ID, f *wire.Frame) {
	switch f.Class {
	case wire.QueryFrame:
		n.answerSurvey(peer, f.Survey)
	case wire.AnswerFrame:
		n.collectSurvey(peer, f.Survey)
	}
}

// takeCensus lists the local claims on a name, or on all. Given breakUpTo, it
// revokes the holders from before then, and lists only those.
func (n *Node) takeCensus(name string, breakUpTo clock.Time) (result census) {
	var uids []int
	n.step(func(now core.Now) {
		claims := n.site.Claims(name)
		result, uids = census{At: now.Lease, Rows: make([]row, 0, len(claims))}, make([]int, 0, len(claims))
		for _, c := range claims {
			if breakUpTo != 0 && (!c.Holds() || c.Granted > breakUpTo) {
				continue
			}
			for _, each := range c.Request.Names() {
				if name == "" || name == each {
					result.Rows, uids = append(result.Rows, n.describeLocked(c, each, now.Lease)), append(uids, sessionOf(c).uid)
				}
			}
			if breakUpTo != 0 {
				n.site.Break(c, now)
			}
		}
	})
	for i, uid := range uids {
		result.Rows[i].User = userName(uid)
	}
	if breakUpTo != 0 && len(uids) > 0 {
		n.log.Warn().Str("lock", name).Int("holders", len(uids)).Msg("an operator broke a lock")
	}
	return result
}

func (n *Node) describeLocked(t *core.Claim, name string, now clock.Time) row {
	s := sessionOf(t)
	r := row{Name: name, Claim: client.Claim{
		Host: n.name, PID: s.pid, Command: cmp.Or(ipc.ProgramName(t.Request.Program), s.program),
		Mode: "exclusive", Limit: t.Request.Limit, Age: inSeconds(now.Sub(max(t.Asked, t.Granted)).Round(time.Millisecond)), Token: t.Token,
	}}
	if t.Request.PID != 0 && !s.ownPIDs {
		r.PID = t.Request.PID
	}
	if t.Request.Shared {
		r.Mode = "shared"
	} else if t.Request.Limit > 0 {
		r.Mode = "limit"
	}
	switch {
	case !t.Holds():
		r.Seq, r.WaitsFor = t.Seq(name), n.site.Awaits(t)
	case t.State == core.Revoked || t.State == core.Orphaned:
		r.Kept = "revoked"
	case t.State == core.Kept && t.Deadline == clock.Never:
		r.Kept = "hold-on-failure"
	case t.State == core.Kept:
		r.Kept = "hold-at-least"
	}
	return r
}

// answerSurvey sends a peer this node's census.
func (n *Node) answerSurvey(peer membership.ID, q *wire.Survey) {
	n.tasks.Go(func() {
		text, err := json.Marshal(n.takeCensus(q.Text, q.BreakUpTo))
		for more := err == nil; more; {
			var piece string
			piece, text = cutPiece(text)
			more = len(text) > 0
			n.mesh.Send(peer, &wire.Frame{Class: wire.AnswerFrame, Survey: &wire.Survey{ID: q.ID, Text: piece, More: more}})
		}
	})
}

func (n *Node) collectSurvey(peer membership.ID, piece *wire.Survey) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.surveys[piece.ID]; s != nil && s.peer == peer {
		if s.answer = append(s.answer, piece.Text...); !piece.More {
			delete(n.surveys, piece.ID)
			close(s.done)
		}
	}
}

// askPeer returns a peer's census. It gives up when the peer goes silent.
func (n *Node) askPeer(peer membership.ID, name string, breakUpTo clock.Time) (result census, ok bool) {
	s := &survey{peer: peer, done: make(chan struct{})}
	n.mu.Lock()
	n.lastSurvey++
	id := n.lastSurvey
	n.surveys[id] = s
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.surveys, id)
	}()
	n.mesh.Send(peer, &wire.Frame{Class: wire.QueryFrame, Survey: &wire.Survey{ID: id, Text: name, BreakUpTo: breakUpTo}})

	ctx, cancel := context.WithTimeout(n.ctx, 10*time.Second)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case <-s.done:
			err := json.Unmarshal(s.answer, &result)
			return result, err == nil
		case <-time.After(100 * time.Millisecond):
			if _, linked := n.mesh.Links()[peer]; !linked {
				cancel()
			}
		}
	}
	return result, false
}

// canvass takes the census of every active member at once, this node included.
// With an earlier result it breaks the holders that were listed there, and
// spares whoever has entered since.
func (n *Node) canvass(name string, broken map[membership.ID]census) (all map[membership.ID]census, silent []string) {
	n.mu.Lock()
	view, self := n.view, n.site.Members.ID()
	n.mu.Unlock()
	type response struct {
		member membership.Member
		census census
		ok     bool
	}
	responses, asked := make(chan response), 0
	view = cmp.Or(view, &membership.View{})
	for p := range view.Active().All() {
		m := view.Members[p]
		if earlier, listed := broken[m.ID]; m.ID != self && (broken == nil || listed) {
			asked++
			go func() {
				result, ok := n.askPeer(m.ID, name, earlier.At)
				responses <- response{m, result, ok}
			}()
		}
	}
	all, silent = map[membership.ID]census{self: n.takeCensus(name, broken[self].At)}, []string{}
	for range asked {
		if r := <-responses; r.ok {
			all[r.member.ID] = r.census
		} else {
			silent = append(silent, r.member.Name)
		}
	}
	slices.Sort(silent)
	return all, silent
}

func (n *Node) locks(name string) (client.Survey, error) {
	all, silent := n.canvass(name, nil)
	return client.Survey{Locks: merge(all), Silent: silent}, nil
}

func (n *Node) breakLock(name string) (client.Survey, error) {
	if err := ipc.CheckName(name); err != nil {
		return client.Survey{}, err
	}
	listed, silent := n.canvass(name, nil)
	broken, silentSince := n.canvass(name, listed)
	return client.Survey{Locks: merge(broken), Silent: append(silent, silentSince...)}, nil
}

// merge sorts the nodes' rows into locks, and works out who waits for whom.
func merge(all map[membership.ID]census) []client.LockInfo {
	var rows []*row
	for _, c := range all {
		for i := range c.Rows {
			rows = append(rows, &c.Rows[i])
		}
	}
	slices.SortFunc(rows, func(a, b *row) int {
		if a.Name != b.Name {
			return cmp.Compare(a.Name, b.Name)
		}
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(b.Age, a.Age), cmp.Compare(a.Host, b.Host))
	})
	locks := []client.LockInfo{}
	var holding []string
	for _, r := range rows {
		if len(locks) == 0 || locks[len(locks)-1].Name != r.Name {
			locks, holding = append(locks, client.LockInfo{Name: r.Name, Holders: []client.Claim{}, Waiters: []client.Claim{}}), holding[:0]
		}
		l := &locks[len(locks)-1]
		if r.Seq == 0 {
			if l.Holders = append(l.Holders, r.Claim); !slices.Contains(holding, r.Host) {
				holding = append(holding, r.Host)
			}
			continue
		}
		// The first waiter waits for the holders, or else for an answer that is
		// missing; each of the others for the one before it.
		if len(l.Waiters) > 0 {
			r.WaitsFor = []string{l.Waiters[len(l.Waiters)-1].Host}
		} else if len(holding) > 0 {
			r.WaitsFor = slices.Sorted(slices.Values(holding))
		}
		l.Waiters = append(l.Waiters, r.Claim)
	}
	return locks
}
