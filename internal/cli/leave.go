package cli

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func leaveCommand() *cli.Command {
	drain := timeValue{time.Minute}
	return &cli.Command{
		Name:        "leave",
		Usage:       "Leave the cluster for good, and stop the agent",
		Description: "To stop an agent that will come back, send it SIGTERM instead.",
		Flags: agentFlags(
			&cli.GenericFlag{Name: "timeout", Value: &drain, Usage: "`TIME` to wait for this host's holders before revoking their locks"},
		),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			s, err := agent.Status(c.Context)
			if err != nil {
				return err
			}
			if s.Held > 0 && s.Members > 1 {
				fmt.Fprintf(c.App.ErrWriter, "ralock: waiting up to %v for the locks held here (%d); see `ralock locks`\n", drain, s.Held)
			}
			if err := agent.Leave(c.Context, drain.Duration); err != nil {
				return err
			}
			fmt.Fprintf(c.App.Writer, "%s has left the cluster.\n", inert(s.Name))
			return nil
		}),
	}
}
