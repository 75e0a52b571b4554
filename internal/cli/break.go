package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func breakCommand() *cli.Command {
	return &cli.Command{
		Name:      "break",
		Usage:     "Take a lock from a stuck holder",
		ArgsUsage: "NAME",
		Description: "The holder loses the lock as it would a lease: it is stopped before the next one enters.\n" +
			"If `ralock locks` goes on showing it as revoked, its processes cannot be stopped from here: kill them.",
		Flags: []cli.Flag{socketFlag()},
		Action: ordering(func(c *cli.Context, agent *client.Client) error {
			name := c.Args().First()
			survey, err := agent.Break(c.Context, name)
			if err != nil {
				return err
			}
			broken := 0
			for _, l := range survey.Locks {
				for _, h := range l.Holders {
					broken++
					fmt.Fprintf(c.App.Writer, "Took %q from %s (pid %d) on %s.\n", name, inert(h.Command), h.PID, inert(h.Host))
				}
			}
			switch {
			case len(survey.Silent) > 0:
				return exitError{exitUnavailable, fmt.Errorf("no answer from %s, which may hold %q; the locks of a member that stays silent end with its lease", nameList(survey.Silent), name)}
			case broken == 0:
				return fmt.Errorf("nobody holds %q; see `ralock locks`", name)
			}
			return nil
		}),
	}
}
