// Package wire carries messages between agents.
//
// Each pair of agents keeps one TCP connection, on memberlist's port, under
// mutual TLS from the cluster key. A frame's journey: [Mesh.Queue] encodes it
// into the link's outbox; the sender, or else the outbox's goroutine, writes all
// that has gathered; the far end's reader decodes it and calls its [Handler].
//
// This package is not a stable API.
package wire

import (
	"math"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// Class tells frames apart. Numbers are only ever added.
type Class uint8

const (
	LockFrame   Class = iota // Epoch and Lock
	MemberFrame              // Member
	QueryFrame               // Exchange
	AnswerFrame              // Exchange
	LedgerFrame              // Ledger
	classes

	// UnknownFrame stands for a frame whose class or kind only a newer agent
	// knows. It has no fields, and is to be ignored.
	UnknownFrame Class = math.MaxUint8
)

// Frame is one message on a link.
//
// The protocol grows by new classes, new kinds, and fields at the end of a frame
// or record, all of which older agents pass over. Read such a field under
// [frame.Codec.More]. What is not safe to ignore needs a [membership.Version].
type Frame struct {
	Class    Class
	Epoch    uint64
	Lock     lock.Message
	Member   *membership.Message
	Exchange *Exchange
	Ledger   *ledger.Message
}

// Fields writes or reads the frame.
func (f *Frame) Fields(c *frame.Codec) {
	if !f.knownFields(c) {
		*f = Frame{Class: UnknownFrame}
	}
	c.IgnoreRest()
}

// knownFields reports false on reading an unknown class or kind.
func (f *Frame) knownFields(c *frame.Codec) bool {
	if c.NextIsAtLeast(uint64(classes)) {
		return false
	}
	frame.Uint(c, &f.Class)
	switch f.Class {
	case LockFrame:
		frame.Uint(c, &f.Epoch)
		if c.NextIsAtLeast(uint64(lock.Kinds)) {
			return false
		}
		lockFields(c, &f.Lock)
	case MemberFrame:
		if c.NextIsAtLeast(membership.Kinds) {
			return false
		}
		messageFields(c, fresh(c, &f.Member))
	case QueryFrame, AnswerFrame:
		fresh(c, &f.Exchange).fields(c)
	case LedgerFrame:
		if c.NextIsAtLeast(ledger.Kinds) {
			return false
		}
		fresh(c, &f.Ledger).Fields(c)
	}
	return true
}

// fresh returns *p, which is first made anew if it is about to be read into.
func fresh[T any](c *frame.Codec, p **T) *T {
	if c.Reading() {
		*p = new(T)
	}
	return *p
}
