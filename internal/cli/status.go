package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "Show how this agent stands",
		Description: "Exits 0 only when the agent can grant locks, and otherwise says whom it is waiting for.",
		Flags: agentFlags(
			&cli.BoolFlag{Name: "can-stop", Usage: "exit 0 only if the others keep a majority without this agent", DisableDefaultText: true},
			jsonFlag(),
		),
		Action: withAgentBriefly(func(c *cli.Context, agent *client.Client) error {
			s, err := agent.Status(c.Context)
			if err != nil {
				return err
			}
			if err := show(c, s, statusRows(s)); err != nil {
				return err
			}
			return statusVerdict(s, c.Bool("can-stop"))
		}),
	}
}

func statusVerdict(s client.Status, toStop bool) error {
	switch {
	case toStop && !s.CanStop:
		return fmt.Errorf("this agent should not stop now: %s; see `ralock members`", inert(whyNotStop(s)))
	case !toStop && !s.Ready:
		return exitError{exitUnavailable, fmt.Errorf("this agent cannot grant locks: %s", inert(s.Problem))}
	}
	return nil
}

func whyNotStop(s client.Status) string {
	switch {
	case !s.Admitted:
		return "it has not been admitted to a cluster"
	case len(s.FailingDisks) > 0:
		return "the others that can vote are no majority, with a failing disk on " + nameList(s.FailingDisks)
	}
	return "the others are no majority"
}

func statusRows(s client.Status) (rows [][]string) {
	add := func(label, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); text != "" {
			rows = append(rows, []string{label, text})
		}
	}
	if s.ClientAgent == "" {
		add("Agent", "%s at %s", s.Name, s.Address)
	} else {
		add("Agent", "%s, a client agent; this answer is from the member %s at %s", s.ClientAgent, s.Name, s.Address)
	}
	add("Client key", "%s", s.Key)
	if s.Ready {
		add("State", "ready")
	} else {
		add("State", "not ready: %s", s.Problem)
	}
	add("Waiting for", "%s", nameList(s.WaitingFor))
	add("Disk", "%s", s.DiskError)
	if s.Members == 0 {
		return rows // not in a cluster yet
	}
	add("Cluster", "%s", s.Cluster)
	add("Epoch", "%d", s.Epoch)
	add("Warning", "%s", s.EpochWarning)
	add("Algorithm", "%s", s.Algorithm)
	add("Coordinator", "%s", s.Coordinator)
	add("Members", "%d of %d active", s.Active, s.Members)
	if len(s.Suspended) > 0 && s.Active == s.Members {
		add("Suspended", "an earlier process of %s, until its lease ends", nameList(s.Suspended))
	} else {
		add("Suspended", "%s", nameList(s.Suspended))
	}
	if s.Barred > 0 {
		add("Barred", "%d waiting for a suspended member: %s", s.Barred, nameList(s.BarredNames))
	}
	add("Failing disks", "%s", nameList(s.FailingDisks))
	if s.CanStop {
		add("Can stop", "yes")
	} else {
		add("Can stop", "no, %s", whyNotStop(s))
	}
	add("Lease", "%v, %v left", s.Lease.Duration(), s.LeaseLeft.Duration().Round(10*time.Millisecond))
	add("Holders", "survive an outage of %v, and get %v to clean up", s.Outage.Duration(), s.Grace.Duration())
	add("Locks", "%d held, %d waiting", s.Held, s.Waiting)
	if l := s.Ledger; l != (client.LedgerStatus{}) { // an older agent has none
		add("Ledger", "%d holds, %d marks of periods, %.0f%% full", l.Holds, l.Marks, 100*l.Used)
		add("Ledger keeper", "%s", l.Keeper)
		add("Ledger disk", "%s", l.Error)
	}
	add("Clients", "%d", s.Clients)

	var sent []string
	for _, kind := range slices.Sorted(maps.Keys(s.Sent)) {
		if n := s.Sent[kind]; n > 0 {
			sent = append(sent, fmt.Sprint(n, " ", kind))
		}
	}
	add("Sent", "%s", strings.Join(append(sent, fmt.Sprint(s.Heartbeats, " heartbeat")), ", "))
	return rows
}
