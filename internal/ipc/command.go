package ipc

import (
	"errors"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/frame"
)

// Op is what a client asks for.
type Op uint8

const (
	OpHello   Op = iota // ID is the version, Text the program's name
	OpAcquire           // wait for a lock
	OpRelease           // give up a lock, or the wait for it
	OpExpire            // the wait has run out: grant the lock if it is free, else say why not
	OpRenew             // ask how long the held locks are good for
	OpCall              // Text is a Call in JSON

	// From version 2.
	OpAttach // ID is the client's secret id, and Attempt numbers this connection
	OpResume // show the Receipt of a lock from an earlier connection
	OpMoved  // the client relies on no copy of this lock from an earlier connection
	OpDetach // the client is leaving this connection, and works on
	OpGone   // a client agent's word that its client's work is over
	OpExtend // renew the durable hold of Request's Name and Owner, with its TTL
	OpEnd    // release that hold, if it has this Revision
	OpSync   // answer with an empty Result, behind all earlier commands
	ops
)

// Outcome is how the work under a lock ended.
type Outcome uint8

const (
	Done   Outcome = iota
	Failed         // starts Request.HoldOnFailure
	Unused         // the work never began, so no hold applies
	outcomes
)

func (o Outcome) String() string { return [outcomes]string{"done", "failed", "unused"}[o] }

// Command is a frame from a client.
type Command struct {
	Op      Op
	ID      uint64     // the client's own, unique among its open requests
	Sent    clock.Time // the client's clock; Acquire, Resume and Renew
	Request Request    // Acquire and Resume; in part, Extend and End
	Outcome Outcome    // Release
	Text    string

	// From version 2.
	PID        int     // Hello: the client's pid, as it sees it
	Host, User string  // Hello over TLS; only a client agent gives a User
	Attempt    uint64  // Attach
	Earlier    Earlier // Acquire, if it was asked on an earlier connection; Resume
	Receipt    Receipt // Resume
	Lapsed     bool    // Release: the client's lease ran out first
	// ExitStatus is that of the program that ran under the lock, for a Release that has one.
	ExitStatus    int
	HasExitStatus bool
	Unstarted     bool     // Moved: no work began under the earlier copies
	Revision      Revision // End; zero to ask for it
}

// Earlier tells of a request's past on other connections.
type Earlier struct {
	// Attempt is the connection on which a waiter first asked, or a holder was granted.
	Attempt uint64
	Age     time.Duration // since then
}

// Receipt is what a holder was granted.
type Receipt struct {
	Cluster uint64
	Token   uint64
	Slot    int
}

// Revision names one state of a durable hold. Each renewal gives it another.
type Revision struct{ Epoch, Batch uint64 }

func (r *Revision) fields(c *frame.Codec) {
	frame.Uint(c, &r.Epoch)
	frame.Uint(c, &r.Batch)
}

func (m *Command) Fields(c *frame.Codec) {
	if c.Reading() { // optional fields must not keep the last frame's values
		*m = Command{Request: Request{Name: m.Request.Name}}
	}
	frame.Enum(c, &m.Op, ops)
	frame.Uint(c, &m.ID)
	switch m.Op {
	case OpHello:
		m.helloFields(c)
	case OpAcquire, OpResume:
		m.acquireFields(c)
	case OpRelease:
		m.releaseFields(c)
	case OpRenew:
		frame.Uint(c, &m.Sent)
	case OpCall:
		c.String(&m.Text, MaxText)
	case OpAttach:
		frame.Uint(c, &m.Attempt)
	case OpMoved:
		c.Bool(&m.Unstarted)
	case OpExtend, OpEnd:
		c.String(&m.Request.Name, MaxText)
		c.String(&m.Request.Owner, MaxText)
		if m.Op == OpExtend {
			frame.Uint(c, &m.Request.TTL)
		} else {
			m.Revision.fields(c)
		}
	}
}

func (m *Command) helloFields(c *frame.Codec) {
	c.String(&m.Text, MaxText)
	isRemote := m.Host != "" || m.User != ""
	if c.More(m.PID != 0 || isRemote) {
		frame.Uint(c, &m.PID)
	}
	if c.More(isRemote) {
		c.String(&m.Host, MaxText)
		c.String(&m.User, MaxText)
	}
}

func (m *Command) acquireFields(c *frame.Codec) {
	frame.Uint(c, &m.Sent)
	hasPast := m.Op == OpResume || m.Earlier != Earlier{} || m.Request.Placeholder
	m.Request.fields(c, hasPast)
	if c.More(hasPast) {
		frame.Uint(c, &m.Earlier.Attempt)
		frame.Uint(c, &m.Earlier.Age)
	}
	if m.Op == OpAcquire && c.More(m.Request.Placeholder) {
		c.Bool(&m.Request.Placeholder)
	}
	if m.Op == OpResume {
		frame.Uint(c, &m.Receipt.Cluster)
		frame.Uint(c, &m.Receipt.Token)
		frame.Enum(c, &m.Receipt.Slot, MaxLimit)
	}
}

func (m *Command) releaseFields(c *frame.Codec) {
	frame.Enum(c, &m.Outcome, outcomes)
	if c.More(m.Lapsed || m.HasExitStatus) {
		c.Bool(&m.Lapsed)
	}
	m.HasExitStatus = c.More(m.HasExitStatus)
	if m.HasExitStatus {
		frame.Enum(c, &m.ExitStatus, 256)
	}
}

// HasRequest reports whether the command names a lock, in its Request.
func (m *Command) HasRequest() bool {
	return m.Op == OpAcquire || m.Op == OpResume || m.Op == OpExtend || m.Op == OpEnd
}

// Check returns what is wrong with the command's request, if anything.
func (m *Command) Check() error {
	switch {
	case !m.HasRequest():
		return nil
	case (m.Op == OpExtend || m.Op == OpEnd) && m.Request.Owner == "":
		return errors.New("the owner is empty")
	case m.Op == OpResume && m.Request.Owner != "":
		return errors.New("a hold that has an owner needs no resuming")
	}
	return m.Request.Check()
}
