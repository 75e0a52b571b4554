package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func forceLeaveCommand() *cli.Command {
	return &cli.Command{
		Name:        "force-leave",
		Usage:       "Remove a member that is down",
		ArgsUsage:   "NAME",
		Description: "An active member is refused: run `ralock leave` on it instead.",
		Flags:       agentFlags(),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			if err := agent.ForceLeave(c.Context, c.Args().First()); err != nil {
				return err
			}
			fmt.Fprintf(c.App.Writer, "%s is no longer a member.\n", inert(c.Args().First()))
			return nil
		}),
	}
}
