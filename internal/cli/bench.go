package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/endpoint"
)

func benchCommand() *cli.Command {
	return &cli.Command{
		Name:      "bench",
		Usage:     "Measure your own cluster",
		UsageText: "ralock bench [flags]",
		Description: "Locks and unlocks names of its own, under ralock-bench/, as fast as it can. No\n" +
			"other lock is touched, but every agent shares the load.\n\n" +
			"Clients are dealt out over the sockets. With one socket they all contend on\n" +
			"this host; to contend across hosts, forward other agents' sockets here, or\n" +
			"have the clients spread over the members with --server.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{
				Name: "socket", TakesFile: true,
				Usage: "`PATH` of an agent's socket; repeat it for several agents [$RALOCK_SOCKET]", DefaultText: "your own agent's, or the system's",
			},
			serverFlag(), keyFileFlag(),
			&cli.StringSliceFlag{Name: "workload", Usage: "run only `NAME`: " + strings.Join(bench.Names(), ", "), DefaultText: "all"},
			&cli.GenericFlag{Name: "duration", Value: &timeValue{2 * time.Second}, Usage: "`TIME` to run each workload for"},
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
		},
		Action: measureCluster,
	}
}

// benchRow is one workload's result.
type benchRow struct {
	Name    string `json:"workload"`
	Clients int    `json:"clients"`
	bench.Result

	load bench.Workload
}

func measureCluster(c *cli.Context) error {
	rows, err := benchRows(c)
	if err != nil {
		return err
	}
	agents, err := benchAgents(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	connections, hangUp, err := bench.DialEach(ctx, agents, bench.MaxClients)
	defer hangUp()
	if err != nil {
		return err
	}
	status, err := benchCluster(ctx, connections)
	if err != nil {
		return err
	}

	clients := bench.Ralock(connections, len(connections), client.Request{})
	prefix := "ralock-bench/" + rand.Text()[:8] + "/"
	var overlaps uint64
	for i := range rows {
		row := &rows[i]
		plan := row.load.Plan(prefix, timeOf(c, "duration"))
		erase := benchProgress(c.App.ErrWriter, fmt.Sprintf("[%d/%d] %s", i+1, len(rows), row.Name), plan)
		row.Result, err = bench.Measure(ctx, plan, clients)
		erase()
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return fmt.Errorf("the %s workload failed: %w", row.Name, err)
		}
		overlaps += row.Overlaps
	}

	if c.Bool("json") {
		err = json.NewEncoder(c.App.Writer).Encode(rows)
	} else {
		err = benchTable(c.App.Writer, status, agents, rows)
	}
	if overlaps > 0 {
		return fmt.Errorf("a lock had two holders %d times; please report this as a bug, with the agents' logs", overlaps)
	}
	return err
}

// benchAgents returns an endpoint for each socket, or else the one that the other flags name.
func benchAgents(c *cli.Context) (agents []endpoint.Endpoint, err error) {
	sockets := c.StringSlice("socket")
	if len(sockets) == 0 {
		sockets = []string{""}
		if e, _ := endpointOf(c, ""); !e.IsRemote() { // the variable may list several too
			sockets = strings.Split(os.Getenv("RALOCK_SOCKET"), ",")
		}
	}
	for _, socket := range sockets {
		e, err := endpointOf(c, strings.TrimSpace(socket))
		if err != nil {
			return nil, err
		}
		agents = append(agents, e)
	}
	return agents, nil
}

// benchRows checks the command line, and returns an empty row for each workload.
func benchRows(c *cli.Context) (rows []benchRow, err error) {
	if c.Args().Present() {
		return nil, usageErrorf("bench takes no arguments, and got %q; name a workload with --workload", c.Args().First())
	}
	if d := timeOf(c, "duration"); d < time.Millisecond || d > time.Hour {
		return nil, usageErrorf("--duration must be from 1ms to 1h, not %v", d)
	}
	if n := len(c.StringSlice("socket")); n > bench.MaxClients {
		return nil, usageErrorf("bench has %d clients, too few for %d sockets", bench.MaxClients, n)
	}
	names := c.StringSlice("workload")
	if len(names) == 0 {
		names = bench.Names()
	}
	for _, name := range names {
		w, err := bench.Find(name)
		if err != nil {
			return nil, usageErrorf("%w", err)
		}
		rows = append(rows, benchRow{Name: w.Name, Clients: w.Clients, load: w})
	}
	return rows, nil
}

// benchCluster checks that the agents can grant locks, and that they are of one
// cluster: two would look like a failure of exclusion.
func benchCluster(ctx context.Context, connections []*client.Client) (first client.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for i, connection := range connections {
		status, err := connection.Status(ctx)
		switch {
		case err != nil:
			return first, err
		case !status.Ready:
			return first, fmt.Errorf("%w: the agent %q cannot grant locks: %s", client.ErrUnavailable, status.Name, status.Problem)
		case i == 0:
			first = status
		case status.Cluster != first.Cluster:
			return first, usageErrorf("the agents %q and %q are in different clusters; give the sockets of one", first.Name, status.Name)
		}
	}
	return first, nil
}

// benchProgress shows how far plan has got, if w is a terminal, until erase is called.
func benchProgress(w io.Writer, label string, plan bench.Plan) (erase func()) {
	if f, ok := w.(*os.File); !ok || !isatty.IsTerminal(f.Fd()) {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		for {
			part := min(max(time.Since(plan.Start).Seconds()/plan.Duration.Seconds(), 0), 1)
			fmt.Fprintf(w, "\r%-16s [%-20s]", label, strings.Repeat("=", int(20*part)))
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() {
		done <- struct{}{}
		fmt.Fprint(w, "\r\x1b[K")
	}
}

func benchTable(w io.Writer, status client.Status, agents []endpoint.Endpoint, rows []benchRow) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d of %d members active, algorithm %s\n\n", status.Active, status.Members, status.Algorithm)
	fmt.Fprintf(table, "Workload\t%s\n", strings.Join(bench.Columns, "\t"))
	for _, row := range rows {
		fmt.Fprintf(table, "%s\t%s\n", row.Name, strings.Join(row.load.Cells(row.Result), "\t"))
	}
	fmt.Fprintln(table)
	for _, row := range rows {
		fmt.Fprintf(table, "%s:\t%s\n", row.Name, row.load.About())
	}
	fmt.Fprint(table, "Gap:\tfrom a release to another client's entry\n",
		"Off share:\thow far the worst-served or best-served client was from an equal share\n")
	if len(agents) == 1 && !agents[0].IsRemote() && status.Active > 1 {
		fmt.Fprint(table, "\nAll clients used one agent, so only new names crossed the network.\n",
			"Repeat --socket to contend across agents.\n")
	}
	return table.Flush()
}
