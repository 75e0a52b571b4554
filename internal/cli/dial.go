package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

// agentFlags returns a command's own flags, and then those that say which agent it uses.
func agentFlags(own ...cli.Flag) []cli.Flag { return append(own, socketFlag()) }

func socketFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "socket", EnvVars: []string{"RALOCK_SOCKET"}, TakesFile: true,
		Usage: "`PATH` of the agent's socket", DefaultText: "your own agent's, or the system's",
	}
}

// dial connects to the agent that agentFlags name.
func dial(c *cli.Context) (*client.Client, error) {
	return client.Dial(c.Context, c.String("socket"))
}
