// Package cli is the ralock command line, one file a command.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
	"github.com/ralock/ralock/internal/hint"
)

// Exit statuses that all commands share, from sysexits.h.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitDenied      = 77
)

// commands lists the commands in the order that help shows them.
func commands() []*cli.Command {
	return []*cli.Command{
		runCommand(),
		acquireCommand(),
		renewCommand(),
		releaseCommand(),
		locksCommand(),
		historyCommand(),
		breakCommand(),
		statusCommand(),
		membersCommand(),
		initCommand(),
		agentCommand(),
		restartCommand(),
		leaveCommand(),
		forceLeaveCommand(),
		recoverCommand(),
		reconfigureCommand(),
		keygenCommand(),
		benchCommand(),
		simulateCommand(),
		completionCommand(),
	}
}

// Main runs a command line, args[0] being the program, and returns its exit status.
func Main(args []string) int {
	return execute(args, os.Stdin, os.Stdout, os.Stderr)
}

func execute(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	done, err := shortcut(args)
	if !done {
		app := newApp()
		app.Reader, app.Writer, app.ErrWriter = stdin, stdout, stderr
		err = app.Run(flagsFirst(app, args))
	}

	exit := exitError{exitFailure, err}
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
	case errors.Is(err, client.ErrDenied):
		exit.code = exitDenied
	case errors.As(err, new(endpoint.UsageError)):
		exit.code = exitUsage
	case errors.Is(err, client.ErrUnavailable):
		exit.code = exitUnavailable
	case errors.As(err, new(cli.ExitCoder)): // the parser's "no help topic"
		exit.code = exitUsage
	}
	if exit.err != nil {
		fmt.Fprintln(stderr, "ralock:", hint.Text(err))
	}
	return exit.code
}

func newApp() *cli.App {
	app := &cli.App{
		Name:           "ralock",
		Usage:          "flock for a fleet: locks that hold across hosts, with no lock server",
		UsageText:      "ralock COMMAND [flags] [arguments]",
		Version:        buildVersion(),
		Commands:       commands(),
		Action:         noCommand,
		OnUsageError:   badFlag,
		ExitErrHandler: func(*cli.Context, error) {}, // the default calls os.Exit
	}
	for _, command := range app.Commands {
		command.HideHelpCommand = true // "help" is a fine name for a lock
		if command.OnUsageError == nil {
			command.OnUsageError = badFlag
		}
	}
	return app
}

func noCommand(c *cli.Context) error {
	if c.Args().Present() {
		return usageErrorf("there is no command %q; see `ralock --help`", c.Args().First())
	}
	c.App.Writer = c.App.ErrWriter
	return exitError{exitUsage, cli.ShowAppHelp(c)}
}

func badFlag(c *cli.Context, err error, _ bool) error {
	return usageErrorf("%v; see `%s --help`", err, c.Command.HelpName)
}

// exitError ends the program with a status of its own. A nil err prints nothing.
type exitError struct {
	code int
	err  error
}

func (e exitError) Unwrap() error { return e.err }

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprint("exit status ", e.code)
	}
	return e.err.Error()
}

func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// badUsage marks err, unless it is nil, as the user's mistake.
func badUsage(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}
