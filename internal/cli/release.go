package cli

import (
	"context"
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
	"github.com/ralock/ralock/internal/ipc"
)

func releaseCommand() *cli.Command {
	return &cli.Command{
		Name:      "release",
		Usage:     "End a hold, from any host",
		ArgsUsage: "NAME",
		Description: "Succeeds whether or not that owner holds NAME, and never touches another owner's hold.\n" +
			"Only the user or client key that made a hold, or an administrator, may release it.",
		Flags: agentFlags(ownerFlags()...),
		Action: withHold(func(c *cli.Context, agent *client.Client, name, owner string) error {
			return agent.Release(c.Context, name, owner)
		}),
	}
}

func ownerFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "owner", Usage: "the hold's owner `ID`, as acquire printed it"},
		&cli.GenericFlag{
			Name: "timeout", Aliases: []string{"w", "wait"}, Value: &timeValue{}, DefaultText: "one try",
			Usage: "try again for this `TIME` while there is no agent or no majority, as at boot",
		},
	}
}

// withHold is for a command that has ownerFlags, and is safe to repeat.
func withHold(act func(c *cli.Context, agent *client.Client, name, owner string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		owner := c.String("owner")
		if !c.IsSet("owner") {
			return usageErrorf("--owner is missing; see `%s --help`", c.Command.HelpName)
		}
		if err := ipc.CheckOwner(owner); err != nil {
			return badUsage(err)
		}
		once := withAgent(func(c *cli.Context, agent *client.Client) error { return act(c, agent, c.Args().First(), owner) })
		err := whileUnavailable(c.Context, timeOf(c, "timeout"), func() error { return once(c) })
		if errors.Is(err, client.ErrOldAgent) {
			return exitError{exitUnavailable, err}
		}
		return err
	}
}

// whileUnavailable tries at least once, and starts no try after the wait.
func whileUnavailable(ctx context.Context, wait time.Duration, try func() error) error {
	const pause = 250 * time.Millisecond
	for deadline := time.Now().Add(wait); ; {
		err := try()
		if !errors.Is(err, client.ErrUnavailable) || !time.Now().Before(deadline) {
			return err
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-ctx.Done():
			return err
		}
	}
}

// dialWithin waits for an agent that is not up yet.
func dialWithin(ctx context.Context, e endpoint.Endpoint, wait time.Duration) (agent *client.Client, err error) {
	err = whileUnavailable(ctx, wait, func() error {
		agent, err = e.Dial(ctx)
		return err
	})
	return agent, err
}
