package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
)

func breakCommand() *cli.Command {
	return &cli.Command{
		Name:      "break",
		Usage:     "Take a lock from a stuck holder",
		ArgsUsage: "NAME",
		Description: "The holder loses the lock as it would a lease: it is stopped before the next one enters.\n" +
			"If `ralock locks` goes on showing it as revoked, its processes cannot be stopped from here: kill them.",
		Flags: agentFlags(
			&cli.StringFlag{Name: "token", Usage: "only the holder with the token `N`"},
			&cli.StringFlag{Name: "host", Usage: "only the holders on `HOST`, as 'ralock locks' shows it"},
			&cli.StringFlag{Name: "owner", Usage: "only the hold of the owner `ID`"},
		),
		Action: func(c *cli.Context) error {
			which, err := breakSelector(c)
			if err != nil {
				return err
			}
			return withAgent(func(c *cli.Context, agent *client.Client) error { return breakLock(c, agent, which) })(c)
		},
	}
}

// breakSelector refuses an empty value, as from an unset variable, which would select every holder.
func breakSelector(c *cli.Context) (which client.Selector, err error) {
	which.Host = c.String("host")
	if c.IsSet("host") && which.Host == "" {
		return which, usageErrorf("--host is empty; give a host as `ralock locks` shows it")
	}
	which.Owner = c.String("owner")
	if err := ipc.CheckOwner(which.Owner); c.IsSet("owner") && err != nil {
		return which, usageErrorf("--owner: %w; see `ralock locks`", err)
	}
	if c.IsSet("token") {
		which.Token, err = strconv.ParseUint(c.String("token"), 10, 64)
		if err != nil || which.Token == 0 {
			return which, usageErrorf("--token must be a holder's token, not %q; see `ralock locks`", c.String("token"))
		}
	}
	return which, nil
}

func breakLock(c *cli.Context, agent *client.Client, which client.Selector) error {
	name := c.Args().First()
	broken, err := agent.BreakHolders(c.Context, name, which)
	for _, l := range broken.Locks {
		for _, h := range l.Holders {
			holder := fmt.Sprintf("%s (pid %d)", h.Command, h.PID)
			if h.Owner != "" {
				holder = "the owner " + h.Owner + ", who acquired it"
			}
			fmt.Fprintf(c.App.Writer, "Took %q from %s on %s.\n", name, inert(holder), inert(h.Host))
		}
	}
	switch {
	case err == nil && (which.Token != 0 || which.Owner != ""): // no other holder has it
		return nil
	case len(broken.Silent) > 0:
		return exitError{exitUnavailable, fmt.Errorf("no answer from %s, which may hold %q; the locks of a member that stays silent end with its lease", nameList(broken.Silent), name)}
	case errors.Is(err, client.ErrNoHolder) && which == client.Selector{}:
		return fmt.Errorf("nobody holds %q; see `ralock locks`", name)
	case errors.Is(err, client.ErrNoHolder):
		return fmt.Errorf("no holder of %q matches, so nothing was broken; see `ralock locks`", name)
	}
	return err
}
