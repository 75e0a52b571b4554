package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
)

// The variables are package endpoint's to read, since it matters whether a flag was given.
const (
	socketUsage  = "`PATH` of the agent's socket [$RALOCK_SOCKET]"
	serverUsage  = "use any of the members at `ADDR,...`, and no local agent [$RALOCK_SERVER]"
	keyFileUsage = "`FILE` with the client key for --server [$RALOCK_KEY_FILE]"
)

// agentFlags returns a command's own flags, and then those that say which agent it uses.
func agentFlags(own ...cli.Flag) []cli.Flag {
	return append(own, socketFlag(), serverFlag(), keyFileFlag())
}

func socketFlag() cli.Flag {
	return &cli.StringFlag{Name: "socket", TakesFile: true, Usage: socketUsage, DefaultText: "your own agent's, or the system's"}
}

func serverFlag() cli.Flag { return &cli.StringSliceFlag{Name: "server", Usage: serverUsage} }

func keyFileFlag() cli.Flag {
	return &cli.StringFlag{Name: "key-file", TakesFile: true, Usage: keyFileUsage}
}

// endpointOf returns the endpoint of a command that was given socket, which may be "".
func endpointOf(c *cli.Context, socket string) (endpoint.Endpoint, error) {
	e := endpoint.Endpoint{Socket: socket, Servers: c.StringSlice("server"), KeyFile: c.String("key-file")}
	return e, badUsage(e.Check())
}

// dial connects to the agent that agentFlags name.
func dial(c *cli.Context) (*client.Client, error) {
	e, err := endpointOf(c, c.String("socket"))
	if err != nil {
		return nil, err
	}
	return e.Dial(c.Context)
}
