package cli

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

// exitNotHeld is run's status for a lost lock.
const exitNotHeld = 75

func renewCommand() *cli.Command {
	var ttl time.Duration
	return &cli.Command{
		Name:      "renew",
		Usage:     "Check a hold, and start its time to live again",
		ArgsUsage: "NAME",
		Description: "Exits 0 if that owner still holds NAME, and 75 if not. A new --ttl replaces the\n" +
			"hold's time to live, but never brings its end nearer.",
		Flags: agentFlags(append(ownerFlags(), jsonFlag(), &cli.StringFlag{
			Name: "ttl", Usage: ttlUsage, DefaultText: "as before",
			Action: func(_ *cli.Context, text string) (err error) {
				ttl, err = parseTTL(text)
				if err != nil {
					return usageErrorf("--ttl: %w", err)
				}
				return nil
			},
		})...),
		Action: withHold(func(c *cli.Context, agent *client.Client, name, owner string) error {
			hold, err := agent.Renew(c.Context, name, owner, ttl)
			switch {
			case errors.Is(err, client.ErrNotHeld):
				return exitError{exitNotHeld, err}
			case err == nil && c.Bool("json"):
				return printJSON(c.App.Writer, hold)
			}
			return err
		}),
	}
}
