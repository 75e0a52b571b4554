package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

// A break has two rounds. The first lists the holders and chooses among them. The
// second names the chosen claims to their members, so it takes nobody else,
// however late it arrives. The ledger's records follow (break_records.go).

const (
	// A holder is taken only if it had entered when the break was asked. Its age
	// shows that only to within the time that an answer takes to come back, so a
	// holder that is in doubt is asked about again, and then spared. The slack is
	// about the time that it takes to start the command.
	breakSlack    = 5 * time.Millisecond
	breakAttempts = 3
	claimsInBreak = 64 // whose rows fit in an answer
	// breakPatience is how long a break waits for its client to read the report.
	breakPatience = 10 * time.Second
)

// target is a holder that a break may take.
type target struct {
	from       *targets
	id, token  uint64
	mode, hold string
	slot       int
	entered    clock.Time // at the latest, on this node's clock
	forbidden  string     // whose it is, if the caller may not break it
}

// targets is one member's part in a break.
type targets struct {
	source
	process uint64
	index   clock.Time // that the holders came from
	holders []target
	chosen  []uint64
	err     error
}

// serveBreak takes a lock from the holders that a call selects, and lists them.
func (n *Node) serveBreak(r *reply, call *ipc.Call, asked clock.Time) (last string, err error) {
	if err := ipc.CheckName(call.Name); err != nil {
		return "", err
	}
	by := act{What: "break", User: r.session.User, Host: r.session.Host}
	done, err := n.admitListing(r)
	if err != nil {
		return "", err
	}
	defer done()
	sources, err := n.sources()
	if err != nil {
		return "", err
	}
	latest := asked.Add(breakSlack)
	if call.Token != 0 { // it names one holder, whenever that entered
		latest = clock.Never
	}

	records, inStep := n.findRecords(r.ctx, call)
	if call.Owner != "" { // only a record has one
		sources = nil
	}
	members := make([]targets, len(sources))
	var asking sync.WaitGroup
	for i, s := range sources {
		members[i].source = s
		asking.Go(func() { n.findTargets(r.ctx, &members[i], call, r.session, latest) })
	}
	asking.Wait()
	if slices.ContainsFunc(sources, func(s source) bool { return s.name == call.Host }) {
		// A member's own clients use its socket, so the silence of others hides none of them.
		for i := range members {
			if members[i].name != call.Host {
				members[i].err = nil
			}
		}
	}
	chosen, spared := chooseTargets(members, call.Token, latest)
	chosen = n.pairUp(call.Name, records, chosen, members)
	for _, record := range records {
		if !r.session.May(record.Identity) {
			return "", n.deny(by, fmt.Sprintf("break a lock of another user (%s on %s)", record.User, record.Host))
		}
	}
	for _, t := range chosen {
		if t.forbidden != "" {
			return "", n.deny(by, fmt.Sprintf("break a lock of another user (%s)", t.forbidden))
		}
		t.from.chosen = append(t.from.chosen, t.id)
	}
	switch none := len(chosen)+len(records) == 0; {
	case none && spared:
		return "", fmt.Errorf("%q changed hands about when the break was asked, and its new holder was spared", call.Name)
	case none && !inStep && !slices.ContainsFunc(members, func(m targets) bool { return m.err != nil }):
		return "", unavailable("this agent may not know of every hold, so nothing was broken: " + n.status().Problem)
	case !none:
		n.log.Warn().Str("lock", call.Name).Str("user", by.User).Str("host", by.Host).Msg("an operator asked to break a lock")
	}
	return n.breakTargets(r, members, records, question{Kind: askBreak, Filter: listing.Filter{Name: call.Name}, HoldersOnly: true, Act: by})
}

// findTargets lists a member's holders.
func (n *Node) findTargets(ctx context.Context, m *targets, call *ipc.Call, by *session, latest clock.Time) {
	for range breakAttempts {
		m.holders = nil
		m.err = n.eachHolder(ctx, m.source, listing.Filter{Name: call.Name}, func(r *listing.Row, page *answer) error {
			if len(m.holders) > 0 && page.Process != m.process {
				return errors.New("it has restarted")
			}
			if call.Host != "" && r.Host != call.Host { // any member may serve that host's clients
				return nil
			}
			t := target{from: m, id: r.ID, token: r.Token, mode: strings.Clone(r.Mode), hold: strings.Clone(r.Hold), slot: r.Slot, entered: page.arrived.Add(-r.Age)}
			if !by.May(r.User) || by.User == unknownUser && !by.Admin {
				t.forbidden = r.User + " on " + r.Host
			}
			m.process, m.index, m.holders = page.Process, page.Index, append(m.holders, t)
			return nil
		})
		if m.err != nil {
			m.holders = nil
		}
		if !slices.ContainsFunc(m.holders, func(t target) bool { return t.entered > latest }) {
			return
		}
	}
}

// unknownUser is the name of a client whose credentials the kernel did not give.
const unknownUser = "-1"

// eachHolder visits one member's holders, with the page that each came in.
func (n *Node) eachHolder(ctx context.Context, from source, filter listing.Filter, visit func(*listing.Row, *answer) error) error {
	q := question{Kind: askPage, Filter: filter, HoldersOnly: true, Bytes: partSize}
	for {
		page, err := n.ask(ctx, from, &q)
		if err != nil {
			return err
		}
		for row, err := range page.all() {
			if err == nil {
				err = visit(row, &page)
			}
			if err != nil {
				return err
			}
			q.After, q.Index = row.Key, page.Index
		}
		if !page.More {
			return nil
		}
	}
}

// chooseTargets returns the holder with a token, or else those that had entered by
// a time, and whether that leaves any out.
func chooseTargets(members []targets, token uint64, latest clock.Time) (chosen []target, spared bool) {
	for i := range members {
		chosen = append(chosen, members[i].holders...)
	}
	if token != 0 {
		return slices.DeleteFunc(chosen, func(t target) bool { return t.token != token }), false
	}
	// Each was seen holding after the break was asked. So of two that conflict, the
	// later one entered after that.
	listed, lowest := len(chosen), ^uint64(0)
	for _, t := range chosen {
		lowest = min(lowest, cmp.Or(t.token, lowest))
	}
	slices.SortFunc(chosen, func(a, b target) int { return cmp.Compare(a.entered, b.entered) })
	var company listing.Company
	chosen = slices.DeleteFunc(chosen, func(t target) bool {
		return t.entered > latest || t.token > lowest || !company.Admit(&listing.Row{Mode: t.mode, Slot: t.slot})
	})
	return chosen, len(chosen) < listed
}

// breakTargets is the second round. Once begun, it goes on without its client.
func (n *Node) breakTargets(r *reply, members []targets, records breaking, q question) (last string, err error) {
	if err := r.ctx.Err(); err != nil {
		return "", err
	}
	patience, cancel := context.WithTimeout(r.ctx, breakPatience)
	defer cancel()
	var report jsonFormat
	var text []byte
	var unsent error
	reported := map[string]bool{} // the holds of runs
	add := func(row *listing.Row) {
		text = report.row(text, row)
		if len(text) >= partSize {
			unsent = cmp.Or(unsent, r.sendPaced(patience, string(text)))
			text = text[:0]
		}
	}
	silent := []string{}
	for i := range members {
		m := &members[i]
		for some := range slices.Chunk(m.chosen, claimsInBreak) {
			var broken answer
			q.Process, q.Index, q.Claims = m.process, m.index, some
			broken, m.err = n.ask(n.ctx, m.source, &q)
			if m.err != nil {
				break
			}
			for row, err := range broken.all() {
				if err == nil {
					reported[row.Hold] = true
					add(row)
				}
			}
		}
		if m.err != nil {
			silent = append(silent, m.name)
		}
	}
	ended, err := n.endRecords(q.Filter.Name, records)
	if err != nil {
		return "", err
	}
	for i := range ended {
		if !reported[ended[i].Hold] {
			add(&ended[i])
		}
	}
	if unsent != nil {
		return "", unavailable("the lock was broken, but the list of its holders was not read in time")
	}
	slices.Sort(silent)
	return string(report.end(text, silent)), nil
}

// breakClaims breaks those of the named claims that still hold, and returns their rows.
func (n *Node) breakClaims(q *question) answer {
	x := n.indexFor(q)
	var rows []listing.Row
	failure := "it is stopping"
	n.apply(func(now core.Now) {
		failure = ""
		if q.Process != n.processLocked() {
			return
		}
		for _, id := range q.Claims {
			key := listing.Key{Name: q.Filter.Name, ID: id}
			if c := x.find(&key); c != nil && c.ID == id && c.Holds() {
				rows = append(rows, n.describeLocked(c, key, now.Lease))
				n.site.Break(c, now)
			}
		}
	})
	if len(rows) > 0 {
		n.log.Warn().Str("lock", q.Filter.Name).Int("holders", len(rows)).Str("user", q.Act.User).Str("host", q.Act.Host).
			Msg("an operator broke a lock")
	}
	return answer{rows: lines(rows), Error: failure}
}
