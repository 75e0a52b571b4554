// Package guard runs a command under a lock, and sees to it that the command
// and its descendants are gone before the lock is.
//
// Two processes share the work, so that either may be killed or frozen:
//
//	run            the caller's child: passes on signals, prints, exits
//	├─ guardian    holds the lock, in a session of its own
//	│  └─ command  in run's process group, so job control needs no help
//	└─ witness     an idle shell in that group; see [witness]
//
// [Run] is the first and [Guard] the second. Once the command has started,
// neither needs anything that the job could use up: not a thread, not a
// descriptor, and not room on stderr. In a long wait there is only run; see [shortWait].
package guard

import (
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
)

// Job is a command and the lock to run it under.
type Job struct {
	Command []string
	Agent   endpoint.Endpoint
	Lock    client.Request
	// Wait bounds the wait for the lock, and HoldAtMost the command. 0 is no bound.
	Wait, HoldAtMost time.Duration
	BusyStatus       int
	// Close releases the lock when the command exits, whatever it leaves running.
	Close   bool
	Verbose bool
}

// Exit statuses that are not the command's own.
const (
	statusUsage       = 64
	statusUnavailable = 69
	statusOSError     = 71
	statusLost        = 75
	statusDenied      = 77
	statusOverdue     = 124
	statusCannotRun   = 126
	statusNotFound    = 127
)

// signalBase plus a signal's number is how shells report a death by that signal.
const signalBase = 128

func signalStatus(sig syscall.Signal) int { return signalBase + int(sig) }
