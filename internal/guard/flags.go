package guard

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/ipc"
)

// Flag is a flag of run.
type Flag struct {
	Names []string // the main one first
	Usage string   // names its value in back quotes, if it takes one
	set   func(j *job, value string) error
}

// TakesValue reports whether a value follows the flag.
func (f Flag) TakesValue() bool { return strings.Contains(f.Usage, "`") }

// Flags returns the flags of run, in the order that help shows them.
func Flags() []Flag {
	toggle := func(set func(*job)) func(*job, string) error {
		return func(j *job, _ string) error { set(j); return nil }
	}
	return []Flag{
		{[]string{"exclusive", "x", "e"}, "be the only holder (the default)",
			toggle(func(j *job) { j.Lock.Shared = false })},
		{[]string{"shared", "s"}, "share the lock with other --shared holders",
			toggle(func(j *job) { j.Lock.Shared = true })},
		{[]string{"limit"}, "be one of up to `K` holders",
			func(j *job, v string) (err error) { j.Lock.Limit, err = parseBetween(v, 1, ipc.MaxLimit); return err }},
		{[]string{"nonblock", "n", "nb"}, "fail rather than wait for another holder",
			toggle(func(j *job) { j.Lock.Try = true })},
		{[]string{"timeout", "w", "wait"}, "wait at most this `TIME`, as in 2.5 or 90s; 0 is --nonblock",
			func(j *job, v string) (err error) {
				j.Wait, err = config.ParseDuration(v)
				j.Lock.Try = j.Lock.Try || j.Wait == 0
				return err
			}},
		{[]string{"conflict-exit-code", "E"}, "exit with this `STATUS`, not 1, if the lock is busy",
			func(j *job, v string) (err error) { j.BusyStatus, err = parseBetween(v, 0, math.MaxUint8); return err }},
		{[]string{"command", "c"}, "run a `STRING` with the shell",
			func(j *job, v string) error { j.Command = shellCommand(v); return nil }},
		{[]string{"close", "o"}, "release when the command exits, and leave its children running",
			toggle(func(j *job) { j.Close = true })},
		{[]string{"hold-at-least"}, "keep the lock for this `TIME` from the grant, even if the command ends sooner",
			func(j *job, v string) (err error) { j.Lock.HoldAtLeast, err = config.ParseDuration(v); return err }},
		{[]string{"hold-at-most"}, "stop the command after this `TIME`",
			func(j *job, v string) (err error) {
				if j.HoldAtMost, err = config.ParseDuration(v); err == nil && j.HoldAtMost == 0 {
					return fmt.Errorf("%q leaves the command no time", v)
				}
				return err
			}},
		{[]string{"hold-on-failure"}, "if the command fails, keep the lock until 'ralock break'",
			toggle(func(j *job) { j.Lock.HoldOnFailure = true })},
		{[]string{"verbose"}, "say whom the wait is for, and how long it took",
			toggle(func(j *job) { j.Verbose = true })},
		{[]string{"socket"}, "`PATH` of the agent's socket",
			func(j *job, v string) error { j.Socket = v; return nil }},
	}
}

func parseBetween(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, least, most)
	}
	return n, nil
}
