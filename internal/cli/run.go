package cli

import (
	"errors"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/internal/guard"
)

// runCommand is mostly reached for help and bad usage: package guard starts a
// well-formed run before main.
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

func runFlags() (flags []cli.Flag) {
	for _, f := range guard.Flags() {
		switch name, aliases := f.Names[0], f.Names[1:]; {
		case name == "socket":
			flags = append(flags, socketFlag())
		case f.TakesValue():
			flags = append(flags, &cli.StringFlag{Name: name, Aliases: aliases, Usage: f.Usage})
		default:
			flags = append(flags, &cli.BoolFlag{Name: name, Aliases: aliases, Usage: f.Usage, DisableDefaultText: true})
		}
	}
	return flags
}

func run(c *cli.Context) error {
	status, err := guard.Run(c.Args().Slice())
	if errors.Is(err, pflag.ErrHelp) {
		return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
	} else if err != nil {
		return badFlag(c, err, false)
	}
	return exitError{code: status}
}
