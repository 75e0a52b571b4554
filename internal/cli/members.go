package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func membersCommand() *cli.Command {
	return &cli.Command{
		Name:  "members",
		Usage: "List the cluster's members",
		Flags: agentFlags(jsonFlag()),
		Action: withAgentBriefly(func(c *cli.Context, agent *client.Client) error {
			members, err := agent.Members(c.Context)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "ADDRESS", "STATE", "LINK"}}
			for _, m := range members {
				state := m.State
				if m.DiskFailing {
					state += " (disk failing)"
				}
				rows = append(rows, []string{m.Name, m.Address, state, m.Link})
			}
			return show(c, append([]client.Member{}, members...), rows) // [], never null
		}),
	}
}
