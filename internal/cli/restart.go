package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func restartCommand() *cli.Command {
	return &cli.Command{
		Name:  "restart",
		Usage: "Upgrade or reconfigure this host's agent, while its holders carry on",
		Description: "The agent replaces itself with the binary now at its path, and rereads its settings and its key.\n" +
			"It checks them first, and goes on running if they would not work. Holders that cannot resume get\n" +
			"the agent's drain-timeout to finish. The command returns once the new agent can grant locks.",
		Flags: agentFlags(),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			err := agent.Restart(c.Context)
			if errors.Is(err, client.ErrOldAgent) {
				return errors.New("the running agent is too old to replace itself; stop it and start it (`systemctl restart ralock`), as the changelog says")
			}
			if err != nil {
				return err
			}
			fmt.Fprintln(c.App.Writer, "The agent has restarted, and is ready.")
			return nil
		}),
	}
}
