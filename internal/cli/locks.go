package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func locksCommand() *cli.Command {
	return &cli.Command{
		Name:      "locks",
		Usage:     "List holders and waiters across the cluster",
		ArgsUsage: "[NAME]",
		Flags:     []cli.Flag{jsonFlag(), socketFlag()},
		Action: asking(func(c *cli.Context, agent *client.Client) error {
			survey, err := agent.Locks(c.Context, c.Args().First())
			if err != nil {
				return err
			}
			if len(survey.Silent) > 0 {
				fmt.Fprintf(c.App.ErrWriter, "ralock: no answer from %s; holders and waiters there are not listed\n", nameList(survey.Silent))
			}
			return show(c, survey, lockRows(survey.Locks))
		}),
	}
}

func lockRows(locks []client.LockInfo) [][]string {
	rows := [][]string{{"LOCK", "STATE", "MODE", "HOST", "PID", "USER", "COMMAND", "AGE", "TOKEN", "WAITS FOR"}}
	for _, l := range locks {
		for _, holder := range l.Holders {
			rows = append(rows, claimRow(l.Name, cmp.Or(holder.Kept, "held"), holder))
		}
		for _, waiter := range l.Waiters {
			rows = append(rows, claimRow(l.Name, "waiting", waiter))
		}
	}
	return rows
}

func claimRow(name, state string, c client.Claim) []string {
	mode, token := c.Mode, ""
	if c.Limit > 0 {
		mode += "=" + strconv.Itoa(c.Limit)
	}
	if c.Token > 0 {
		token = strconv.FormatUint(c.Token, 10)
	}
	age := c.Age.Duration().Round(100 * time.Millisecond)
	if age > time.Minute {
		age = age.Round(time.Second)
	}
	row := []string{name, state, mode, c.Host, strconv.Itoa(c.PID), c.User, c.Command, age.String(), token, nameList(c.WaitsFor)}
	for i, cell := range row {
		row[i] = cmp.Or(cell, "-")
	}
	return row
}
