package wire

import (
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

func messageFields(c *frame.Codec, m *membership.Message) {
	frame.Enum(c, &m.Kind, membership.Kinds)
	frame.Uint(c, &m.Epoch)
	frame.Uint(c, &m.Stored)
	switch m.Kind {
	case membership.Heartbeat:
		frame.Uint(c, &m.Sent)
		frame.Record(c, fresh(c, &m.Report), reportFields)
	case membership.Ack:
		frame.Uint(c, &m.Sent)
		frame.Record(c, &m.Incarnation, incarnationFields)
		c.Bool(&m.Bound)
	case membership.Doubt:
		setFields(c, &m.Incarnations)
	case membership.Announce:
		frame.Record(c, fresh(c, &m.View), viewFields)
	default:
		frame.Record(c, &m.Ballot, ballotFields)
		setFields(c, &m.Incarnations)
		frame.Record(c, &m.Prior, ballotFields)
		if m.Kind == membership.Accept || m.Prior != (membership.Ballot{}) {
			frame.Record(c, fresh(c, &m.View), viewFields)
		}
	}
}

func reportFields(c *frame.Codec, r *membership.Report) {
	c.String(&r.Name, membership.MaxText)
	c.String(&r.Addr, membership.MaxText)
	frame.Record(c, &r.Incarnation, incarnationFields)
	frame.Enum(c, &r.Wish, membership.Wishes)
	frame.Record(c, &r.Ended, incarnationFields)
	c.Bool(&r.Eligible)
	c.Bool(&r.ReachesAll)
	c.Bool(&r.NeedsView)
	setFields(c, &r.Expired)
	c.Bool(&r.DiskFailing)
	frame.Uint(c, &r.Speaks)
	setFields(c, &r.Accused)
	setFields(c, &r.Unlinked)
	setFields(c, &r.Distrusted)
	c.Bool(&r.Connects)
	frame.Uint(c, &r.Load)
	c.Bool(&r.StepsAside)
}

func viewFields(c *frame.Codec, v *membership.View) {
	frame.Uint(c, &v.Cluster)
	frame.Uint(c, &v.Epoch)
	frame.Uint(c, &v.Version)
	c.String(&v.Algorithm, membership.MaxText)
	frame.Uint(c, &v.Lease)
	frame.Uint(c, &v.Former)
	c.Bool(&v.Recovered)
	c.Bool(&v.Vacancy)
	records(c, &v.Members, lock.MaxPeers, memberFields)
	records(c, &v.Removed, membership.MaxRemoved, removalFields)
	records(c, &v.Predecessors, lock.MaxPeers, lesseeFields)
	frame.Uint(c, &v.Coordinator)
	frame.Uint(c, &v.Since)
	frame.Uint(c, &v.Era)
	if c.Reading() {
		if err := v.Check(); err != nil {
			c.Failf("%w", err)
		}
	}
}

func records[T any](c *frame.Codec, list *[]T, limit int, fields func(*frame.Codec, *T)) {
	frame.Slice(c, list, limit, func(c *frame.Codec, v *T) { frame.Record(c, v, fields) })
}

func memberFields(c *frame.Codec, m *membership.Member) {
	frame.Uint(c, &m.ID)
	c.String(&m.Name, membership.MaxText)
	c.String(&m.Addr, membership.MaxText)
	frame.Enum(c, &m.State, membership.MemberStates)
	frame.Record(c, &m.Incarnation, incarnationFields)
	frame.Uint(c, &m.Speaks)
}

func removalFields(c *frame.Codec, r *membership.Removal) {
	frame.Uint(c, &r.ID)
	frame.Record(c, &r.Incarnation, incarnationFields)
}

func lesseeFields(c *frame.Codec, l *membership.Lessee) {
	frame.Uint(c, &l.ID)
	frame.Record(c, &l.Incarnation, incarnationFields)
}

func incarnationFields(c *frame.Codec, i *membership.Incarnation) {
	frame.Uint(c, &i.Start)
	frame.Uint(c, &i.Nonce)
	frame.Uint(c, &i.N)
}

func ballotFields(c *frame.Codec, b *membership.Ballot) {
	frame.Uint(c, &b.Round)
	frame.Uint(c, &b.Proposer)
	frame.Uint(c, &b.Start)
}

func setFields(c *frame.Codec, s *lock.Set) {
	for i := range s {
		frame.Uint(c, &s[i])
	}
}
