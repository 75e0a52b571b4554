package cli

import (
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/guard"
	"github.com/ralock/ralock/internal/ipc"
)

// getopt returns a parser that reads flags as flock does (-xn, -w5), up to the
// first other word. The value of each alias is its flag's main name.
func getopt(flags []cli.Flag) *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetInterspersed(false)
	set.SetOutput(io.Discard)
	for _, flag := range flags {
		_, toggle := flag.(*cli.BoolFlag)
		names := flag.Names()
		for _, name := range names {
			short := ""
			if len(name) == 1 {
				short = name
			}
			if set.StringP(name, short, names[0], ""); toggle {
				set.Lookup(name).NoOptDefVal = "true"
			}
		}
	}
	return set
}

func setRunFlag(job *guard.Job, f *pflag.Flag, text string) (err error) {
	name := f.Value.String()
	if f.NoOptDefVal != "" && text != f.NoOptDefVal {
		return fmt.Errorf("--%s takes no value", name)
	}
	switch name {
	case "exclusive", "shared": // the last one counts
		job.Lock.Shared = name == "shared"
	case "limit":
		job.Lock.Limit, err = parseBetween(text, 1, ipc.MaxLimit)
	case "nonblock":
		job.Lock.Try = true
	case "timeout":
		job.Wait, err = config.ParseDuration(text)
		job.Lock.Try = job.Lock.Try || job.Wait == 0
	case "conflict-exit-code":
		job.BusyStatus, err = parseBetween(text, 0, math.MaxUint8)
	case "close":
		job.Close = true
	case "hold-at-least":
		job.Lock.HoldAtLeast, err = config.ParseDuration(text)
	case "hold-at-most":
		if job.HoldAtMost, err = config.ParseDuration(text); err == nil && job.HoldAtMost == 0 {
			err = fmt.Errorf("%q leaves the command no time", text)
		}
	case "hold-on-failure":
		job.Lock.HoldOnFailure = true
	case "verbose":
		job.Verbose = true
	case "socket":
		job.Socket = text
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	return nil
}

func parseBetween(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, least, most)
	}
	return n, nil
}
