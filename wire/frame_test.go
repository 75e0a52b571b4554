package wire

import (
	"reflect"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

func FuzzFrame(f *testing.F) {
	incarnation, ballot := membership.Incarnation{Start: 1, Nonce: 2, N: 3}, membership.Ballot{Round: 4, Proposer: 5, Start: 6}
	view := &membership.View{
		Cluster: 1, Epoch: 2, Algorithm: "ra", Lease: time.Second, Former: time.Minute, Recovered: true,
		Members: []membership.Member{{ID: 1, Name: "a", Addr: "[::1]:1", State: membership.Active, Incarnation: incarnation, Speaks: 3}, {ID: 2}},
		Since:   2, Era: 1, Vacancy: true, Version: 2, Removed: []membership.Removal{{ID: 3, Incarnation: incarnation}},
	}
	report := &membership.Report{
		Name: "a", Addr: "b", Incarnation: incarnation, Wish: membership.Leave, Ended: incarnation, DiskFailing: true, Speaks: 3,
		Eligible: true, ReachesAll: true, NeedsView: true, Expired: lock.FirstPeers(200),
	}
	seeds := []Frame{
		{Epoch: 7, Lock: lock.Message{Kind: lock.Busy, Mode: lock.Shared, Try: true, Held: true, Counter: 1, Seq: 2, Behind: 3, Name: "name"}},
		{Epoch: 7, Lock: lock.Message{Kind: lock.Release, Counter: 1<<32 - 1}},
		{Class: QueryFrame, Exchange: &Exchange{ID: 1, Text: "{}"}},
		{Class: AnswerFrame, Exchange: &Exchange{ID: 1, Text: "{}", Rows: "end\t\n"}},
	}
	for _, m := range []membership.Message{
		{Kind: membership.Heartbeat, Epoch: 1, Stored: 2, Sent: 3, Report: report},
		{Kind: membership.Ack, Sent: 3, Incarnation: incarnation},
		{Kind: membership.Announce, View: view},
		{Kind: membership.Prepare, Ballot: ballot, Incarnations: lock.FirstPeers(3)},
		{Kind: membership.Promise, Ballot: ballot, Prior: ballot, View: view},
		{Kind: membership.Accept, Ballot: ballot, View: view},
	} {
		seeds = append(seeds, Frame{Class: MemberFrame, Member: &m})
	}
	for _, m := range ledgerMessages() {
		seeds = append(seeds, Frame{Class: LedgerFrame, Ledger: &m})
	}
	roundTrip := func(t testing.TB, sent *Frame) []byte {
		body, got := frame.Marshal(sent)[4:], &Frame{}
		if err := new(frame.Codec).Decode(body, got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%+v came back as %+v: %v", sent, got, err)
		}
		return body
	}
	for i := range seeds {
		f.Add(roundTrip(f, &seeds[i]))
	}
	f.Add(frame.Marshal(&hello{Identity: Identity{ID: 1, Addr: "a"}, route: []membership.ID{1, 2}})[4:])
	f.Fuzz(func(t *testing.T, body []byte) {
		if got := (&Frame{}); new(frame.Codec).Decode(body, got) == nil && got.Class != UnknownFrame {
			roundTrip(t, got)
		}
		if got := (&hello{}); new(frame.Codec).Decode(body, got) == nil && len(got.route) > maxRelays {
			t.Errorf("a route of %d relays", len(got.route))
		}
	})
}

func ledgerMessages() []ledger.Message {
	terms := ledger.Terms{
		Names: []string{"a", "b"}, Owner: "\x01run", Mode: lock.Shared, Limit: 3, Slot: 2, Token: 4, TTL: 5, Grace: 6, Attempt: 7,
		Lessee: membership.Lessee{ID: 8, Incarnation: membership.Incarnation{Start: 1, Nonce: 2, N: 3}},
		Maker:  ledger.Maker{Identity: "i", Member: "m", Host: "h", User: "u", Program: "p", Label: "l", PID: 9, Made: 10},
	}
	revision, stamp := ledger.Revision{Epoch: 1, Batch: 2}, ledger.Stamp{Era: 1, Applied: 2, Proposed: 3}
	record := &ledger.Record{Terms: terms, Revision: revision, Firm: true, Open: true, Expiry: 1, GraceExpiry: 2, Outcome: ledger.Lost, Starts: 3, Starter: "s"}
	batch := &ledger.Batch{Number: 1, Epoch: 2, Time: 3, Changes: []ledger.Change{{Key: record.Key(), Record: record}, {Key: ledger.Key{Name: "c", Owner: "o"}}}}
	return []ledger.Message{
		{Kind: ledger.Hello, Epoch: 1, Stamp: stamp, Time: 4},
		{Kind: ledger.Fetch, Number: 1, Stamp: stamp, After: record.Key(), Applied: 2},
		{Kind: ledger.Piece, Number: 1, Whole: true, Records: []*ledger.Record{record}},
		{Kind: ledger.Piece, Batches: []*ledger.Batch{batch}, Head: &ledger.Head{Era: 1, Applied: 2, Epoch: 3, Time: 4, Pending: batch, Proposed: 5}},
		{Kind: ledger.Propose, Batch: batch},
		{Kind: ledger.Accept, Stamp: stamp, Stored: true},
		{Kind: ledger.Commit, Applied: 1},
		{Kind: ledger.Ask, Call: 1, Number: 2, Request: &ledger.Request{
			Op: ledger.Finish, Terms: terms, Admin: true, OnFailure: true, Attempts: 2, Revision: revision, Outcome: ledger.Failed,
			Period: ledger.Period{Name: "a", Length: time.Hour, Number: 1},
		}},
		{Kind: ledger.Tell, Call: 1, Number: 2, Answer: ledger.Answer{Result: ledger.Stale, Revision: revision, Token: 1, Slot: 2, Left: 3, Starts: 4}},
	}
}
