package wire

import (
	"reflect"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

func FuzzFrame(f *testing.F) {
	incarnation, ballot := membership.Incarnation{Start: 1, Nonce: 2, N: 3}, membership.Ballot{Round: 4, Proposer: 5, Start: 6}
	view := &membership.View{
		Cluster: 1, Epoch: 2, Algorithm: "ra", Lease: time.Second, Former: time.Minute, Recovered: true,
		Members: []membership.Member{{ID: 1, Name: "a", Addr: "[::1]:1", State: membership.Active, Incarnation: incarnation, Speaks: 3}, {ID: 2}},
		Vacancy: true, Version: 2, Removed: []membership.Removal{{ID: 3, Incarnation: incarnation}},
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
