package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/ipc"
)

// maxAlso leaves room in a request for the real path of each name.
const maxAlso = 64

// runFlag is a flag of run.
type runFlag struct {
	names []string // the main one first
	usage string   // names its value in back quotes, if it takes one; "" keeps it out of help
	set   func(line *runLine, value string) error
}

func (f runFlag) takesValue() bool { return strings.Contains(f.usage, "`") }

// toggle makes the setter of a flag that takes no value.
func toggle(set func(*runLine)) func(*runLine, string) error {
	return func(line *runLine, _ string) error {
		set(line)
		return nil
	}
}

// flockFlags returns the flags that flock has too. An abbreviation that flock
// accepts keeps its meaning, whatever flags run adds.
func flockFlags() []runFlag {
	return []runFlag{
		{[]string{"exclusive", "x", "e"}, "be the only holder (the default)",
			toggle(func(l *runLine) { l.Lock.Shared = false })},
		{[]string{"shared", "s"}, "share the lock with other --shared holders",
			toggle(func(l *runLine) { l.Lock.Shared = true })},
		{[]string{"nonblock", "n", "nb", "nonblocking"}, "fail rather than wait for another holder",
			toggle(func(l *runLine) { l.Lock.Try = true })},
		{[]string{"timeout", "w", "wait"}, "wait at most this `TIME`, as in 2.5 or 90s; 0 is --nonblock",
			func(l *runLine, v string) (err error) {
				l.Wait, err = config.ParseDuration(v)
				l.zeroWait = l.Wait == 0
				return err
			}},
		{[]string{"conflict-exit-code", "E"}, "exit with this `STATUS`, not 1, if the lock is busy",
			func(l *runLine, v string) (err error) {
				l.BusyStatus, err = parseBetween(v, 0, math.MaxUint8)
				return err
			}},
		{[]string{"close", "o"}, "release when the command exits, and leave its children running",
			toggle(func(l *runLine) { l.Close = true })},
		{[]string{"no-fork", "F"}, "accepted as by flock; signals reach the command anyway",
			toggle(func(*runLine) {})},
		{[]string{"verbose"}, "say whom the wait is for, and how long it took",
			toggle(func(l *runLine) { l.Verbose = true })},
		{[]string{"unlock", "u"}, "",
			func(*runLine, string) error { return errors.New("a lock ends with its command; " + descriptorAdvice) }},
		{[]string{"help", "h"}, "",
			func(*runLine, string) error { return errRunHelp }},
	}
}

// ownFlags returns the other flags of run. flock has --command, but takes no
// abbreviation of it.
func ownFlags() []runFlag {
	return []runFlag{
		{[]string{"command", "c"}, "run a `STRING` with the shell",
			func(l *runLine, v string) error {
				l.Command = shellCommand(v)
				return nil
			}},
		{[]string{"limit"}, "be one of up to `K` holders",
			func(l *runLine, v string) (err error) {
				l.Lock.Limit, err = parseBetween(v, 1, ipc.MaxLimit)
				return err
			}},
		{[]string{"also"}, "hold this `NAME` too, all or none; may be repeated",
			func(l *runLine, v string) error {
				l.Lock.Also = append(l.Lock.Also, v)
				if len(l.Lock.Also) > maxAlso {
					return fmt.Errorf("a run takes at most %d further names", maxAlso)
				}
				return nil
			}},
		{[]string{"label"}, "show this `TEXT` in 'ralock locks': a purpose, or an address",
			func(l *runLine, v string) error {
				l.Lock.Label = v
				return nil
			}},
		{[]string{"hold-at-least"}, "keep the lock for this `TIME` from the grant, even if the command ends sooner",
			func(l *runLine, v string) (err error) {
				l.Lock.HoldAtLeast, err = config.ParseDuration(v)
				return err
			}},
		{[]string{"hold-at-most"}, "stop the command after this `TIME`",
			func(l *runLine, v string) (err error) {
				l.HoldAtMost, err = config.ParseDuration(v)
				if err == nil && l.HoldAtMost == 0 {
					return fmt.Errorf("%q leaves the command no time", v)
				}
				return err
			}},
		{[]string{"hold-on-failure"}, "if the command fails, keep the lock until 'ralock break'",
			toggle(func(l *runLine) { l.Lock.HoldOnFailure = true })},
		{[]string{"grace"}, "give the command this `TIME` between SIGTERM and SIGKILL, even if this host is cut off",
			func(l *runLine, v string) error {
				grace, err := config.ParseDuration(v)
				l.Lock.Grace = max(grace, time.Nanosecond) // 0 would be the default
				return err
			}},
		{[]string{"once-per"}, "start the command at most once in each `PERIOD`, such as 1h or 1d",
			func(l *runLine, v string) (err error) {
				l.Lock.OncePer, err = config.ParseDuration(v)
				if err == nil && l.Lock.OncePer == 0 {
					return fmt.Errorf("%q is no period", v)
				}
				return err
			}},
		{[]string{"attempts"}, "with --once-per, let others start it after a failure, up to `N` starts in all",
			func(l *runLine, v string) (err error) {
				l.Lock.Attempts, err = parseBetween(v, 1, ipc.MaxAttempts)
				return err
			}},
		{[]string{"socket"}, socketUsage,
			func(l *runLine, v string) error {
				l.Agent.Socket = v
				return nil
			}},
		{[]string{"server"}, serverUsage,
			func(l *runLine, v string) error {
				l.Agent.Servers = append(l.Agent.Servers, v)
				return nil
			}},
		{[]string{"key-file"}, keyFileUsage,
			func(l *runLine, v string) error {
				l.Agent.KeyFile = v
				return nil
			}},
	}
}

// flagTables are a command's flags. An abbreviation is looked up in one table after another.
type flagTables [][]runFlag

func runFlags() flagTables { return flagTables{flockFlags(), ownFlags()} }

func parseBetween(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, least, most)
	}
	return n, nil
}
