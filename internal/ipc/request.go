package ipc

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ralock/ralock/internal/frame"
)

// Limits on a request.
const (
	MaxName    = 1024
	MaxLimit   = 1024
	MaxProgram = 255
	MaxHold    = 366 * 24 * time.Hour
)

// Request describes a lock to take. Only Name is needed.
type Request struct {
	// Name is 1 to 1,024 bytes of UTF-8 without control characters.
	Name string
	// Shared admits other shared holders.
	Shared bool
	// Limit, if not 0, admits that many holders who also give a limit.
	Limit int
	// Try fails with ErrBusy rather than wait for another holder.
	Try bool
	// HoldAtLeast makes the node keep the lock for this long after the grant,
	// even if it is released sooner.
	HoldAtLeast time.Duration
	// HoldOnFailure makes the node keep the lock until it is broken, if the
	// work fails or the client goes away without releasing it.
	HoldOnFailure bool
	// Program, if set, is listed as the holder in place of the client's own
	// name, and makes the agent log the run. Leave its arguments out. A break
	// then frees the lock only once it is released, or its connection closed.
	Program string
	// PID, if set, is listed in place of the client's process id.
	PID int
}

func (r *Request) fields(c *frame.Codec) {
	c.String(&r.Name, MaxText) // Check gives the better message
	c.Bool(&r.Shared)
	frame.Uint(c, &r.Limit)
	c.Bool(&r.Try)
	frame.Uint(c, &r.HoldAtLeast)
	c.Bool(&r.HoldOnFailure)
	c.String(&r.Program, MaxText)
	frame.Uint(c, &r.PID)
}

// Check returns what is wrong with r, if anything.
func (r *Request) Check() error {
	switch {
	case r.Limit < 0 || r.Limit > MaxLimit:
		return fmt.Errorf("the limit must be from 1 to %d, not %d", MaxLimit, r.Limit)
	case r.Limit > 0 && r.Shared:
		return errors.New("a lock cannot be both shared and limited")
	case r.HoldAtLeast < 0 || r.HoldAtLeast > MaxHold:
		return fmt.Errorf("the time to hold a lock must be from 0 to a year, not %v", r.HoldAtLeast)
	case len(r.Program) > MaxProgram:
		return fmt.Errorf("the program's name has %d bytes; the limit is %d", len(r.Program), MaxProgram)
	case r.PID < 0:
		return fmt.Errorf("%d is not a process id", r.PID)
	}
	return CheckName(r.Name)
}

// CheckName returns what is wrong with a lock's name, if anything.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the lock name is empty")
	case len(name) > MaxName:
		return fmt.Errorf("the lock name has %d bytes; the limit is %d", len(name), MaxName)
	case !utf8.ValidString(name):
		return fmt.Errorf("the lock name %q is not UTF-8", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the lock name %q has a control character", name)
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
