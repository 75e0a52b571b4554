package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/mattn/go-isatty"
	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/internal/guard"
	"github.com/ralock/ralock/internal/ipc"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "Run a command under a lock",
		UsageText: "ralock run [flags] NAME [--] COMMAND...\nralock run [flags] NAME -c STRING",
		Description: `Like flock, but NAME holds across the cluster; a job for each host keeps flock.
The command gets RALOCK_LOCK and, when exclusive, the fencing token RALOCK_TOKEN.
If the lock is lost, the command and its descendants get SIGTERM, then SIGKILL.

The exit status is the command's own, or: 1 busy, 64 bad usage, 69 unavailable,
75 lock lost, 124 --hold-at-most, 126 cannot be run, 127 not found.`,
		Flags:           runFlags(),
		SkipFlagParsing: true, // the framework reads neither -w5 nor flags after NAME
		Action:          run,
	}
}

func runFlags() []cli.Flag {
	toggle := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
	}
	value := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.StringFlag{Name: name, Aliases: aliases, Usage: usage}
	}
	return []cli.Flag{
		toggle("exclusive", "be the only holder (the default)", "x", "e"),
		toggle("shared", "share the lock with other --shared holders", "s"),
		value("limit", "be one of up to `K` holders"),
		toggle("nonblock", "fail rather than wait for another holder", "n", "nb"),
		value("timeout", "wait at most this `TIME`, as in 2.5 or 90s; 0 is --nonblock", "w", "wait"),
		value("conflict-exit-code", "exit with this `STATUS`, not 1, if the lock is busy", "E"),
		value("command", "run a `STRING` with the shell", "c"),
		toggle("close", "release when the command exits, and leave its children running", "o"),
		value("hold-at-least", "keep the lock for this `TIME` from the grant, even if the command ends sooner"),
		value("hold-at-most", "stop the command after this `TIME`"),
		toggle("hold-on-failure", "if the command fails, keep the lock until 'ralock break'"),
		toggle("verbose", "say how long the wait took"),
		socketFlag(),
	}
}

func run(c *cli.Context) error {
	job, err := parseRun(c.Args().Slice())
	if errors.Is(err, pflag.ErrHelp) {
		return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
	} else if err != nil {
		return badFlag(c, err, false)
	}
	job.Explain = isatty.IsTerminal(os.Stderr.Fd())
	return exitError{code: guard.Run(job, c.App.ErrWriter)}
}

// parseRun reads the words after "run".
func parseRun(words []string) (guard.Job, error) {
	job := guard.Job{BusyStatus: exitFailure}
	var script *string
	flags := getopt(runFlags())
	set := func(f *pflag.Flag, text string) error {
		if f.Value.String() == "command" {
			script = &text
			return nil
		}
		return setRunFlag(&job, f, text)
	}

	if err := flags.ParseAll(words, set); err != nil {
		return job, err
	}
	if flags.NArg() == 0 {
		return job, errors.New("run needs a lock name and a command")
	}
	job.Lock.Name, words = flags.Arg(0), flags.Args()[1:]
	if err := flags.ParseAll(words, set); err != nil {
		return job, err
	}
	if len(words) > 0 { // parsing nothing keeps the earlier arguments
		job.Command = flags.Args()
	}

	switch {
	case script != nil && len(job.Command) > 0:
		return job, errors.New("-c takes one string, and no other command; put quotes around all of it")
	case script != nil:
		job.Command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", *script}
	case len(job.Command) == 0:
		return job, errors.New("run needs a command after the lock name")
	}
	if job.Lock.Try {
		job.Wait = 0
	}
	job.Lock.Program = ipc.ProgramName(filepath.Base(job.Command[0]))
	return job, job.Lock.Check()
}
