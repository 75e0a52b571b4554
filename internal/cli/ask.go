package cli

import (
	"context"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/ipc"
)

// answerTimeout bounds a question, so that a frozen agent hangs no script. An
// order has no bound here: it takes leases, whose length only the agent knows.
const answerTimeout = 15 * time.Second

// agentAction is the part of a command that talks to the agent.
type agentAction func(c *cli.Context, agent *client.Client) error

// withAgent is for a command that gives the agent an order, or otherwise must have no
// overall time limit. It checks the arguments, and runs act with a connection.
func withAgent(act agentAction) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := checkArgs(c); err != nil {
			return err
		}
		agent, err := dial(c)
		if err != nil {
			return err
		}
		defer agent.Close()
		return act(c, agent)
	}
}

// withAgentBriefly is [withAgent] within [answerTimeout], for a command that only asks a question.
func withAgentBriefly(act agentAction) cli.ActionFunc {
	return func(c *cli.Context) error {
		ctx, cancel := context.WithTimeout(c.Context, answerTimeout)
		defer cancel()
		c.Context = ctx
		return withAgent(act)(c)
	}
}

// checkArgs holds a command to its ArgsUsage: "", "NAME" or "[NAME]".
func checkArgs(c *cli.Context) error {
	usage := c.Command.ArgsUsage
	switch most := len(strings.Fields(usage)); {
	case c.NArg() > most:
		return usageErrorf("unexpected argument %q; see `%s --help`", c.Args().Get(most), c.Command.HelpName)
	case c.NArg() < most && usage[0] != '[':
		return usageErrorf("%s is missing; see `%s --help`", usage, c.Command.HelpName)
	case c.NArg() == 1:
		return badUsage(ipc.CheckName(c.Args().First()))
	}
	return nil
}

// timeValue is a flag's length of time, in seconds or with a unit.
type timeValue struct{ time.Duration }

func (v *timeValue) Set(text string) (err error) {
	v.Duration, err = config.ParseDuration(text)
	return err
}

// timeOf returns the value of a flag that is a [timeValue].
func timeOf(c *cli.Context, flag string) time.Duration { return c.Generic(flag).(*timeValue).Duration }
