package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/node"
)

func keygenCommand() *cli.Command {
	return &cli.Command{
		Name:        "keygen",
		Usage:       "Print a new cluster key",
		Description: "For `ralock init --key-file`, or to replace a cluster's key. Whoever has the key can join.",
		Action: func(c *cli.Context) error {
			if err := checkArgs(c); err != nil {
				return err
			}
			_, err := fmt.Fprintln(c.App.Writer, node.NewKey())
			return err
		},
	}
}
