package ipc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ralock/ralock/internal/frame"
)

// Limits on a request.
const (
	MaxName      = 1024
	MaxNames     = 256       // in one request
	MaxAlsoBytes = 192 << 10 // so that a request fits in a frame
	MaxLabel     = 256
	MaxLimit     = 1024
	MaxProgram   = 255
	MaxHold      = 366 * 24 * time.Hour // also a time to live, a grace and a period
	MaxOwner     = 256
	MaxAttempts  = 1000
	MinPeriod    = time.Second
)

// Request describes a lock to take. Package client documents the fields.
type Request struct {
	Name          string
	Also          []string
	Shared        bool
	Limit         int
	Try           bool
	HoldAtLeast   time.Duration
	HoldOnFailure bool
	Label         string
	Program       string
	PID           int

	Grace    time.Duration
	OncePer  time.Duration
	Period   uint64 // which period of OncePer it is, by the client's clock
	Attempts int    // starts in a period; 0 is 1

	// Owner asks for a durable hold rather than a lock under a lease.
	Owner string
	TTL   time.Duration // 0 is for ever

	// Placeholder keeps a place in line for another request. Its client does no work
	// under it, and the node ends it soon after its grant.
	Placeholder bool
}

// fields leaves out the groups at the end that say nothing, unless others follow.
func (r *Request) fields(c *frame.Codec, whole bool) {
	c.String(&r.Name, MaxText) // Check gives the better message
	c.Bool(&r.Shared)
	frame.Uint(c, &r.Limit)
	c.Bool(&r.Try)
	frame.Uint(c, &r.HoldAtLeast)
	c.Bool(&r.HoldOnFailure)
	c.String(&r.Program, MaxText)
	frame.Uint(c, &r.PID)
	if c.More(whole || r.Version() >= Version2) {
		c.String(&r.Label, MaxText)
		frame.Slice(c, &r.Also, 4*MaxNames, func(c *frame.Codec, name *string) { c.String(name, MaxText) })
	}
	if c.More(whole || r.hasDurableFields()) {
		frame.Uint(c, &r.Grace)
		frame.Uint(c, &r.OncePer)
		frame.Uint(c, &r.Period)
		frame.Uint(c, &r.Attempts)
		c.String(&r.Owner, MaxText)
		frame.Uint(c, &r.TTL)
	}
}

func (r *Request) hasDurableFields() bool {
	return r.Grace != 0 || r.OncePer != 0 || r.Period != 0 || r.Attempts != 0 || r.Owner != "" || r.TTL != 0
}

// Version returns the oldest version of the protocol that can carry r.
func (r *Request) Version() uint64 {
	if r.Label != "" || len(r.Also) > 0 || r.hasDurableFields() || r.Placeholder {
		return Version2
	}
	return Version1
}

// IsRecorded reports whether a lock under a lease has records in the ledger, so that
// its grant and its release wait for the members' disks.
func (r *Request) IsRecorded() bool {
	return r.HoldAtLeast > 0 || r.HoldOnFailure || r.Grace > 0 || r.OncePer > 0
}

// Names returns each of r's names once, in the order that every node takes them.
func (r *Request) Names() []string {
	names := append([]string{r.Name}, r.Also...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Check returns what is wrong with r, if anything.
func (r *Request) Check() error {
	switch {
	case r.Limit < 0 || r.Limit > MaxLimit:
		return fmt.Errorf("the limit must be from 1 to %d, not %d", MaxLimit, r.Limit)
	case r.Limit > 0 && r.Shared:
		return errors.New("a lock cannot be both shared and limited")
	case r.Limit > 0 && len(r.Also) > 0:
		return errors.New("a lock with a limit takes one name, since a place belongs to one semaphore")
	case len(r.Also) >= MaxNames:
		return fmt.Errorf("the request has %d names; the limit is %d", len(r.Also)+1, MaxNames)
	case r.HoldAtLeast < 0 || r.HoldAtLeast > MaxHold:
		return fmt.Errorf("the time to hold a lock must be from 0 to a year, not %v", r.HoldAtLeast)
	case len(r.Program) > MaxProgram:
		return fmt.Errorf("the program's name has %d bytes; the limit is %d", len(r.Program), MaxProgram)
	case r.Placeholder && (r.IsRecorded() || r.Owner != ""):
		return errors.New("a placeholder is no lock, so it takes no grace, period, owner or hold")
	case r.PID < 0:
		return fmt.Errorf("%d is not a process id", r.PID)
	}
	return cmp.Or(CheckName(r.Name), checkAlso(r.Also), checkText("label", r.Label, MaxLabel), r.checkDurable())
}

func (r *Request) checkDurable() error {
	switch {
	case !r.hasDurableFields():
		return nil
	case r.Grace < 0 || r.Grace > MaxHold:
		return fmt.Errorf("the grace must be from 0 to a year, not %v", r.Grace)
	case r.TTL < 0 || r.TTL > MaxHold:
		return fmt.Errorf("the time to live must be from 0 to a year, not %v", r.TTL)
	case r.OncePer != 0 && (r.OncePer < MinPeriod || r.OncePer > MaxHold):
		return fmt.Errorf("the period must be from a second to a year, not %v", r.OncePer)
	case r.Attempts < 0 || r.Attempts > MaxAttempts:
		return fmt.Errorf("the attempts must be from 1 to %d, not %d", MaxAttempts, r.Attempts)
	case r.Attempts > 0 && r.OncePer == 0:
		return errors.New("attempts are counted in a period, and there is none")
	case r.OncePer > 0 && (r.Shared || r.Limit > 0):
		return errors.New("a job that runs once in a period takes its lock alone, not shared or with a limit")
	case r.TTL > 0 && r.Owner == "":
		return errors.New("only a hold that has an owner has a time to live")
	case r.Owner != "" && r.IsRecorded():
		return errors.New("a hold that has an owner runs no work, so it takes no grace, period or further hold")
	}
	return checkText("owner", r.Owner, MaxOwner)
}

func checkAlso(names []string) error {
	size := 0
	for _, name := range names {
		if err := CheckName(name); err != nil {
			return err
		}
		size += len(name)
	}
	if size > MaxAlsoBytes {
		return fmt.Errorf("the further names have %d bytes in all; the limit is %d", size, MaxAlsoBytes)
	}
	return nil
}

// CheckName returns what is wrong with a lock's name, if anything.
func CheckName(name string) error {
	if name == "" {
		return errors.New("the lock name is empty")
	}
	return checkText("lock name", name, MaxName)
}

// CheckOwner returns what is wrong with the owner of a durable hold, if anything.
func CheckOwner(owner string) error {
	if owner == "" {
		return errors.New("the owner is empty")
	}
	return checkText("owner", owner, MaxOwner)
}

func checkText(what, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("the %s has %d bytes; the limit is %d", what, len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("the %s %q is not UTF-8", what, text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s %q has a control character", what, text)
	}
	return nil
}

// ProgramName makes any text fit to be listed as a program: short, and unable
// to drive a terminal.
func ProgramName(s string) string {
	s = strings.ToValidUTF8(s[:min(len(s), MaxProgram)], "?")
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, s)
}
