package cli

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name:  "recover",
		Usage: "Go on without a majority that is gone for good",
		Description: "Run it on one survivor. The members that it can reach become the whole cluster.\n" +
			"The others must be off: if they are only cut off, a lock can have two holders.",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "confirm that the unreachable members are off", DisableDefaultText: true},
		),
		Action: withAgent(func(c *cli.Context, agent *client.Client) error {
			if !c.Bool("yes") {
				if err := confirmRecovery(c, agent); err != nil {
					return err
				}
			}
			members, err := agent.Recover(c.Context)
			if err != nil {
				return err
			}
			survivors, _ := byReach(members)
			fmt.Fprintf(c.App.Writer, "Recovered. The cluster is now %s.\n", nameList(survivors))
			return listKept(c, agent)
		}),
	}
}

// listKept shows the holds that have come through a recovery.
func listKept(c *cli.Context, agent *client.Client) error {
	const most = 100
	var shown []client.LockInfo
	count := 0
	for lock, err := range agent.List(c.Context, client.Filter{}) {
		if err != nil {
			return fmt.Errorf("the cluster has recovered, but its holds could not be listed; see `ralock locks`: %w", err)
		}
		lock.Holders = slices.DeleteFunc(lock.Holders, func(h client.Claim) bool { return h.Owner == "" && h.Kept == "" })
		lock.Waiters = nil
		if count < most && len(lock.Holders) > 0 {
			shown = append(shown, lock)
		}
		count += len(lock.Holders)
	}
	out := bufio.NewWriter(c.App.Writer)
	fmt.Fprintf(out, "Holds kept: %d. If no survivor had the last change, a hold may be missing, or a released one back.\n", count)
	if count > 0 {
		table := newLockTable(out)
		for i := range shown {
			_ = table.add(&shown[i]) // Flush reports it
			count -= len(shown[i].Holders)
		}
		table.end(nil, false)
	}
	if count > 0 {
		fmt.Fprintf(out, "`ralock locks` shows the other %d.\n", count)
	}
	return out.Flush()
}

func confirmRecovery(c *cli.Context, agent *client.Client) error {
	members, err := agent.Members(c.Context)
	if err != nil {
		return err
	}
	status, err := agent.Status(c.Context)
	if err != nil {
		return err
	}
	survivors, lost := byReach(members)
	if len(survivors) == 0 {
		return errors.New("this agent is not a member; run this on one that is")
	} else if len(survivors) > len(lost) && !status.Ledger.AwaitsSurvivors {
		return errors.New("this agent reaches a majority, so there is nothing to recover from; `ralock force-leave NAME` removes a member that is down")
	}
	fmt.Fprintf(c.App.ErrWriter, "These members go on:  %s\nThese are removed:    %s\n\n"+
		"If the removed members are running, and only cut off from here, a lock can have\n"+
		"two holders. Type \"yes\" if you have made sure that they are off: ", nameList(survivors), nameList(lost))
	answer, err := bufio.NewReader(c.App.Reader).ReadString('\n')
	if err != nil {
		fmt.Fprintln(c.App.ErrWriter)
	}
	if !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("not confirmed, so nothing was changed; a script confirms with --yes")
	}
	return nil
}

func byReach(members []client.Member) (reached, unreached []string) {
	for _, m := range members {
		if m.Link == "none" {
			unreached = append(unreached, m.Name)
		} else {
			reached = append(reached, m.Name)
		}
	}
	return reached, unreached
}
