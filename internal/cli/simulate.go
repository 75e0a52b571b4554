package cli

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/internal/classic"
)

var simulateDemos = map[string]classic.Study{"span": classic.Span, "late": classic.Late, "starvation": classic.Starvation}

func simulateCommand() *cli.Command {
	return &cli.Command{
		Name:      "simulate",
		Usage:     "Compare lock algorithms on a simulated network",
		UsageText: "ralock simulate [flags]\nralock simulate --table\nralock simulate --demo span|late|starvation",
		Description: "Runs a workload for one lock, with one client on each node, and checks it for exclusion and\n" +
			"progress. A message takes 0.8 to 1.2 ms of simulated time. No agent is needed.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "algorithm", Value: classic.RA.Name, Usage: "`NAME`: " + classic.Names()},
			&cli.IntFlag{Name: "nodes", Value: 5, Usage: "`N` nodes, from 2 to 256"},
			&cli.StringFlag{Name: "load", Value: string(classic.Full), Usage: "`LOAD`: lone (one node asks), low (one node at a time) or full (all at once)"},
			&cli.IntFlag{Name: "entries", Value: 1000, DefaultText: "1000; with --svg, one a node", Usage: "`N` requests in all"},
			&cli.IntFlag{Name: "readers", Usage: "`N` of the nodes ask for shared locks"},
			&cli.GenericFlag{Name: "hold", Value: &timeValue{2 * time.Millisecond}, Usage: "`TIME` from entry to release"},
			&cli.GenericFlag{Name: "think", Value: &timeValue{}, Usage: "mean `TIME` of a random pause before each request"},
			&cli.IntFlag{Name: "late", DefaultText: "none", Usage: fmt.Sprint("hold up message number `N` by ", classic.LateBy)},
			&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "the same `SEED` gives the same run"},
			&cli.StringFlag{Name: "svg", TakesFile: true, Usage: "draw the run as a space-time diagram in `FILE`"},
			&cli.BoolFlag{Name: "table", Usage: "count the messages an entry of every algorithm"},
			&cli.StringFlag{Name: "demo", Usage: "run the experiment `NAME`: span (of sequence numbers), late (message) or starvation (of readers)"},
			jsonFlag(),
		},
		Action: simulate,
	}
}

func simulate(c *cli.Context) error {
	config, err := simulateConfig(c)
	switch {
	case err != nil:
		return usageErrorf("%v", err)
	case c.Bool("table"):
		return simulateStudy(c, classic.Costs, config, "table", "demo")
	case !c.IsSet("demo"):
		return simulateOne(c, config)
	}
	demo, ok := simulateDemos[c.String("demo")]
	if !ok {
		return usageErrorf("there is no demo %q; choose span, late or starvation", c.String("demo"))
	}
	return simulateStudy(c, demo, config, "demo", "think")
}

func simulateConfig(c *cli.Context) (classic.Config, error) {
	config := classic.Config{
		Nodes: c.Int("nodes"), Readers: c.Int("readers"), Load: classic.Load(c.String("load")), Entries: c.Int("entries"),
		Hold: timeOf(c, "hold"), Think: timeOf(c, "think"), Seed: c.Uint64("seed"), Late: c.Int("late"),
	}
	if c.Args().Present() {
		return config, fmt.Errorf("simulate takes only flags, not %q; see `ralock simulate --help`", c.Args().First())
	}
	if c.IsSet("svg") {
		config.Trace = classic.MaxFlights + 1
		if !c.IsSet("entries") {
			config.Entries = config.Nodes
		}
	}
	algorithm, err := classic.Find(c.String("algorithm"))
	if err != nil {
		return config, err
	}
	config.Algorithm = algorithm
	return config, config.Validate()
}

// simulateStudy refuses the flags that the study would have to ignore.
func simulateStudy(c *cli.Context, run classic.Study, config classic.Config, chosenBy, ignored string) error {
	for _, flag := range []string{ignored, "algorithm", "load", "readers", "late", "svg", "json"} {
		if c.IsSet(flag) {
			return usageErrorf("--%s does not go with --%s; leave one out", flag, chosenBy)
		}
	}
	table, err := run(config)
	if err != nil {
		return err
	}
	return printTable(c.App.Writer, table)
}

// simulateOne reports and draws even a run that had two holders, and then fails.
func simulateOne(c *cli.Context, config classic.Config) error {
	r, failed := classic.Run(config)
	if r == nil {
		return failed
	}
	if c.IsSet("svg") {
		if len(r.Flights) > classic.MaxFlights {
			return usageErrorf("a diagram holds %d arrows at most; lower --nodes or --entries", classic.MaxFlights)
		}
		if err := os.WriteFile(c.String("svg"), classic.SVG(r), 0o666); err != nil {
			return fmt.Errorf("cannot write the diagram: %w", err)
		}
	}
	return cmp.Or(show(c, simulateJSON(r, failed == nil), simulateRows(r, failed == nil)), failed)
}

func simulateRows(r *classic.Result, passed bool) [][]string {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(r.Sent)) {
		kinds = append(kinds, fmt.Sprintf("%s %.2f", kind, r.PerEntry(r.Sent[kind])))
	}
	typical, longest := r.Waits()
	checks := "exclusion and progress held"
	if !passed {
		checks = "exclusion FAILED"
	}
	return [][]string{
		{"algorithm", fmt.Sprintf("%s (%s)", r.Algorithm.Name, r.Algorithm.Title)},
		{"workload", fmt.Sprintf("%d nodes, %s load, %d entries, seed %d", r.Nodes, r.Load, r.Entries, r.Seed)},
		{"messages per entry", fmt.Sprintf("%.2f (%s)", r.PerEntry(r.Messages), cmp.Or(strings.Join(kinds, ", "), "none"))},
		{"at the busiest node", fmt.Sprintf("%.2f sent or received", r.Busiest())},
		{"message delay", classic.Millis(classic.Latency)},
		{"handoff delay", r.HandoffText()},
		{"wait", fmt.Sprintf("%s median, %s longest", classic.Millis(typical), classic.Millis(longest))},
		{"fairness", fmt.Sprintf("%.3f (Jain's index)", r.Fairness())},
		{"most times passed", fmt.Sprint(r.MostPassed())},
		{"checks", checks},
	}
}

func simulateJSON(r *classic.Result, passed bool) map[string]any {
	typical, longest := r.Waits()
	report := map[string]any{
		"algorithm": r.Algorithm.Name, "nodes": r.Nodes, "load": r.Load, "entries": r.Entries, "seed": r.Seed,
		"sent": r.Sent, "messages_per_entry": r.PerEntry(r.Messages), "busiest_node_per_entry": r.Busiest(),
		"handoff_seconds": nil, "median_wait_seconds": typical.Seconds(), "longest_wait_seconds": longest.Seconds(),
		"fairness": r.Fairness(), "most_passed": r.MostPassed(), "exclusion_held": passed,
	}
	if handoff, ok := r.Handoff(); ok {
		report["handoff_seconds"] = handoff.Seconds()
	}
	return report
}
