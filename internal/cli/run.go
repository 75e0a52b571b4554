package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/internal/guard"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "Run a command under a lock",
		UsageText: "ralock run [flags] NAME [--] COMMAND...\nralock run [flags] NAME -c STRING",
		Description: `Like flock, but NAME holds across the cluster; a job for each host keeps flock.
The command gets RALOCK_LOCK; when exclusive, the fencing token RALOCK_TOKEN; and
under --limit, its place as RALOCK_SLOT.
If the lock is lost, the command and its descendants get SIGTERM, then SIGKILL.

The exit status is the command's own, or: 0 done in this period, 1 busy,
64 bad usage, 69 unavailable, 71 refused by the system, 75 lock lost,
77 key or name refused, 124 --hold-at-most, 126 cannot be run, 127 not found.`,
		Flags:           describeFlags(runFlags()),
		SkipFlagParsing: true, // the framework reads neither -w5 nor flags after NAME
		Action:          run,
	}
}

// describeFlags returns flags for help and completion.
func describeFlags(tables flagTables) (flags []cli.Flag) {
	for _, f := range slices.Concat(tables...) {
		switch name, aliases := f.names[0], f.names[1:]; {
		case f.usage == "":
		case name == "socket":
			flags = append(flags, socketFlag())
		case name == "key-file":
			flags = append(flags, keyFileFlag())
		case f.takesValue():
			flags = append(flags, &cli.StringFlag{Name: name, Aliases: aliases, Usage: f.usage})
		default:
			flags = append(flags, &cli.BoolFlag{Name: name, Aliases: aliases, Usage: f.usage, DisableDefaultText: true})
		}
	}
	return flags
}

func run(c *cli.Context) error {
	words := c.Args().Slice()
	job, err := parseRun(words)
	if errors.Is(err, errRunHelp) {
		return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
	} else if err != nil {
		return badFlag(c, err, false)
	}
	return exitError{code: guard.Run(job, words)}
}

// shortcut carries out a valid run, or its guardian, without the cost of building
// every command. It leaves all else to the app, help and usage errors too.
func shortcut(args []string) (done bool, _ error) {
	if len(args) < 2 {
		return false, nil
	}
	switch words := args[2:]; args[1] {
	case guard.GuardianArg:
		return true, guardian(words)
	case "run":
		if job, err := parseRun(words); err == nil {
			return true, exitError{code: guard.Run(job, words)}
		}
	}
	return false, nil
}

// guardian is the second process of a run. Its arguments are a descriptor, and
// the words that followed "run".
func guardian(args []string) error {
	errByHand := usageErrorf("%s is only for `ralock run` to use", guard.GuardianArg)
	if len(args) == 0 {
		return errByHand
	}
	fd, badFD := strconv.Atoi(args[0])
	job, badJob := parseRun(args[1:])
	if badFD != nil || badJob != nil {
		return errByHand
	}
	if err := guard.Guard(fd, job); err != nil {
		return fmt.Errorf("the guardian has no link to `ralock run`: %w", err)
	}
	return nil
}
