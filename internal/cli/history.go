package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
)

func historyCommand() *cli.Command {
	return &cli.Command{
		Name:      "history",
		Usage:     "List past and present runs across the cluster, newest first",
		ArgsUsage: "[NAME]",
		Description: "The cluster keeps the last 20 runs of each of 10,000 names, and the last success of each.\n" +
			"A run is running, done, failed, or lost if its lock was taken from it or its host died.",
		Flags: agentFlags(prefixFlag(), jsonFlag()),
		Action: withAgentBriefly(func(c *cli.Context, agent *client.Client) error {
			runs, err := agent.History(c.Context, lockFilter(c))
			if err != nil {
				return err
			}
			out := bufio.NewWriter(c.App.Writer)
			if c.Bool("json") {
				printRunsAsJSON(out, runs)
			} else {
				printRuns(out, runs)
			}
			return out.Flush()
		}),
	}
}

// printRunsAsJSON prints an array with a line for each run. The writer keeps the first error.
func printRunsAsJSON(out *bufio.Writer, runs []client.Run) {
	out.WriteString("[")
	for i := range runs {
		if i > 0 {
			out.WriteString(",")
		}
		text, _ := json.Marshal(&runs[i])
		fmt.Fprintf(out, "\n  %s", inertJSON(text))
	}
	if len(runs) > 0 {
		out.WriteString("\n")
	}
	out.WriteString("]\n")
}

func printRuns(out *bufio.Writer, runs []client.Run) {
	if len(runs) == 0 {
		out.WriteString("No runs are on record.\n")
		return
	}
	t := table{out: out}
	_ = t.addRow("NAME", "STARTED", "TOOK", "OUTCOME", "HOST", "USER", "COMMAND")
	for _, r := range runs {
		took, outcome, command := "-", r.Outcome, r.Command
		if r.Duration != nil {
			took = roundForPeople(r.Duration.Duration()).String()
		}
		if r.ExitStatus != nil && *r.ExitStatus != 0 {
			outcome += " (" + strconv.Itoa(*r.ExitStatus) + ")"
		}
		if r.Label != "" {
			command += " (" + r.Label + ")"
		}
		_ = t.addRow(r.Name, r.Started.Local().Format(time.DateTime), took, outcome, r.Host, r.User, command)
	}
	_ = t.flush()
}

func roundForPeople(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Second)
}
