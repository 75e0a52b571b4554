// Package wire carries messages between agents.
//
// Each pair of agents keeps one TCP connection, on memberlist's port, under
// mutual TLS from the cluster key. A frame's journey: [Mesh.Queue] encodes it
// into the link's outbox; the sender, or else the outbox's goroutine, writes all
// that has gathered; the far end's reader decodes it and calls its [Handler].
package wire

import (
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Class tells frames apart. Numbers are only ever added.
type Class uint8

const (
	LockFrame   Class = iota // Epoch and Lock
	MemberFrame              // Member
	QueryFrame               // Survey
	AnswerFrame              // Survey
	classes
)

// Frame is one message on a link.
type Frame struct {
	Class  Class
	Epoch  uint64
	Lock   lock.Message
	Member *membership.Message
	Survey *Survey
}

func (f *Frame) Fields(c *frame.Codec) {
	frame.Enum(c, &f.Class, classes)
	switch f.Class {
	case LockFrame:
		frame.Uint(c, &f.Epoch)
		lockFields(c, &f.Lock)
	case MemberFrame:
		memberFields(c, fresh(c, &f.Member))
	default:
		fresh(c, &f.Survey).fields(c)
	}
}

// fresh returns *p, which is first made anew if it is about to be read into.
func fresh[T any](c *frame.Codec, p **T) *T {
	if c.Reading() {
		*p = new(T)
	}
	return *p
}

func memberFields(c *frame.Codec, m *membership.Message) {
	frame.Enum(c, &m.Kind, membership.Kinds)
	frame.Uint(c, &m.Epoch)
	frame.Uint(c, &m.Stored)
	switch m.Kind {
	case membership.Heartbeat:
		frame.Uint(c, &m.Sent)
		reportFields(c, fresh(c, &m.Report))
	case membership.Ack:
		frame.Uint(c, &m.Sent)
		incarnationFields(c, &m.Incarnation)
	case membership.Announce:
		viewFields(c, fresh(c, &m.View))
	default:
		ballotFields(c, &m.Ballot)
		setFields(c, &m.Incarnations)
		ballotFields(c, &m.Prior)
		if m.Kind == membership.Accept || m.Prior != (membership.Ballot{}) {
			viewFields(c, fresh(c, &m.View))
		}
	}
}

func reportFields(c *frame.Codec, r *membership.Report) {
	c.String(&r.Name, membership.MaxText)
	c.String(&r.Addr, membership.MaxText)
	incarnationFields(c, &r.Incarnation)
	frame.Enum(c, &r.Wish, membership.Wishes)
	incarnationFields(c, &r.Ended)
	c.Bool(&r.Quorate)
	c.Bool(&r.ReachesAll)
	c.Bool(&r.NeedsView)
	setFields(c, &r.Expired)
}

func viewFields(c *frame.Codec, v *membership.View) {
	frame.Uint(c, &v.Cluster)
	frame.Uint(c, &v.Epoch)
	c.String(&v.Algorithm, membership.MaxText)
	frame.Uint(c, &v.Lease)
	frame.Uint(c, &v.Former)
	c.Bool(&v.Recovered)
	frame.Slice(c, &v.Members, lock.MaxPeers, func(c *frame.Codec, m *membership.Member) {
		frame.Uint(c, &m.ID)
		c.String(&m.Name, membership.MaxText)
		c.String(&m.Addr, membership.MaxText)
		c.Bool(&m.Active)
		incarnationFields(c, &m.Incarnation)
	})
	if c.Reading() {
		if err := v.Check(); err != nil {
			c.Failf("%w", err)
		}
	}
}

func incarnationFields(c *frame.Codec, r *membership.Incarnation) {
	frame.Uint(c, &r.Start)
	frame.Uint(c, &r.Nonce)
	frame.Uint(c, &r.N)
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
