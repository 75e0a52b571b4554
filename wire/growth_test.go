package wire

import (
	"errors"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// body lets a test write the frames of another release.
type body func(*frame.Codec)

func (b body) Fields(c *frame.Codec) { b(c) }

func numbers(values ...uint64) body {
	return func(c *frame.Codec) {
		for i := range values {
			frame.Uint(c, &values[i])
		}
	}
}

func newFields(c *frame.Codec) {
	text := "from a later release"
	numbers(1 << 40)(c)
	c.String(&text, 100)
}

func decode(t *testing.T, sent, into frame.Body) {
	t.Helper()
	if err := new(frame.Codec).Decode(frame.Marshal(sent)[4:], into); err != nil {
		t.Fatalf("%T: %v", into, err)
	}
}

func TestNewFieldsAtTheEndOfAFrameAreIgnored(t *testing.T) {
	for _, sent := range []frame.Body{
		&Frame{Epoch: 7, Lock: lock.Message{Name: "name", Seq: 2}},
		&Frame{Class: MemberFrame, Member: &membership.Message{Kind: membership.Ack, Sent: 3}},
		&Frame{Class: QueryFrame, Exchange: &Exchange{ID: 1}},
		&versions{2, 3}, &hello{Identity: Identity{ID: 1}}, &verdict{generation: 4},
	} {
		got := reflect.New(reflect.TypeOf(sent).Elem()).Interface().(frame.Body)
		decode(t, body(func(c *frame.Codec) {
			sent.Fields(c)
			newFields(c)
		}), got)
		if !reflect.DeepEqual(got, sent) {
			t.Errorf("%+v came back as %+v", sent, got)
		}
	}
}

// grown writes a record as a later release might.
func grown(c *frame.Codec, fields ...body) {
	frame.Record(c, new(int), func(c *frame.Codec, _ *int) {
		for _, field := range fields {
			field(c)
		}
		newFields(c)
	})
}

func TestNewFieldsInNestedRecordsAreIgnored(t *testing.T) {
	text := func(s string) body { return func(c *frame.Codec) { c.String(&s, 100) } }
	record := func(fields ...body) body { return func(c *frame.Codec) { grown(c, fields...) } }
	yes := body(func(c *frame.Codec) { c.Bool(new(true)) })
	three, emptySet := record(numbers(1, 2, 3)), numbers(0, 0, 0, 0)
	incarnation, ballot := membership.Incarnation{Start: 1, Nonce: 2, N: 3}, membership.Ballot{Round: 1, Proposer: 2, Start: 3}

	member := record(numbers(5), text("a"), text("b"), numbers(1), three, numbers(9))
	view := record(numbers(1, 2, 2), text("ra"), numbers(uint64(time.Second), 0), yes, yes, numbers(1), member, numbers(1), record(numbers(6), three),
		numbers(1), record(numbers(5), three), numbers(5, 2, 1))
	report := record(text("a"), text("b"), three, numbers(1), three, yes, yes, yes, emptySet, yes, numbers(9), emptySet, emptySet, emptySet, yes, numbers(7), yes)
	for want, fields := range map[*membership.Message][]body{
		{Kind: membership.Accept, Ballot: ballot, Prior: ballot, View: &membership.View{
			Cluster: 1, Epoch: 2, Version: 2, Algorithm: "ra", Lease: time.Second, Recovered: true, Vacancy: true,
			Members:      []membership.Member{{ID: 5, Name: "a", Addr: "b", State: membership.Active, Incarnation: incarnation, Speaks: 9}},
			Removed:      []membership.Removal{{ID: 6, Incarnation: incarnation}},
			Predecessors: []membership.Lessee{{ID: 5, Incarnation: incarnation}}, Coordinator: 5, Since: 2, Era: 1,
		}}: {three, emptySet, three, view},
		{Kind: membership.Heartbeat, Report: &membership.Report{
			Name: "a", Addr: "b", Incarnation: incarnation, Wish: membership.Stop, Ended: incarnation,
			Eligible: true, ReachesAll: true, NeedsView: true, DiskFailing: true, Speaks: 9, Connects: true, Load: 7, StepsAside: true,
		}}: {numbers(0), report},
	} {
		var got Frame
		decode(t, body(func(c *frame.Codec) {
			numbers(uint64(MemberFrame), uint64(want.Kind), 0, 0)(c)
			for _, field := range fields {
				field(c)
			}
		}), &got)
		if !reflect.DeepEqual(got.Member, want) {
			t.Errorf("got %+v, want %+v", got.Member, want)
		}
	}
}

func TestNewClassesAndKindsAreSkipped(t *testing.T) {
	for _, sent := range []body{
		numbers(uint64(classes), 1, 2),
		numbers(1 << 20),
		numbers(uint64(MemberFrame), membership.Kinds, 1),
		numbers(uint64(LockFrame), 7, uint64(lock.Kinds), 1),
	} {
		var got Frame
		decode(t, sent, &got)
		if got.Class != UnknownFrame {
			t.Errorf("got %+v", got)
		}
	}
}

func TestAgentsLinkOnlyWithAVersionInCommon(t *testing.T) {
	for theirs, want := range map[versions]error{
		{1, 1}:                           ErrVersion,
		{minVersion, maxVersion + 1}:     nil,
		{maxVersion + 1, maxVersion + 1}: ErrVersion,
	} {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			frames := frame.NewReader(far)
			if frames.Read(&versions{}) == nil {
				_, _ = far.Write(append(frame.Marshal(&theirs), frame.Marshal(&hello{Identity: Identity{Cluster: 1, ID: 2}})...))
			}
		}()
		if _, err := greet(near, nil, &hello{Identity: Identity{Cluster: 1, ID: 1}}); !errors.Is(err, want) {
			t.Errorf("%v: got %v", theirs, err)
		}
		near.Close()
	}
}
