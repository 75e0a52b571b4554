// Command bench measures ralock beside other lock services, and on its own at
// scale. Run it with scripts/bench.sh; docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/membership/founding"
)

// options are the command line's flags.
type options struct {
	ralock, root, profiles    string
	systems, workloads, parts []string
	sizes                     []int
	duration, watch           time.Duration
	rounds, clients, members  int
	write                     bool
}

var modes = map[string]func(*lab, *report) error{"compare": compare, "stall": stall, "wide": wide, "idle": idle, "crowd": crowd, "durable": durable, "large": large}

func main() {
	log.SetFlags(0)
	if spec := os.Getenv(workerVariable); spec != "" {
		if err := serveAsWorker(spec); err != nil {
			log.Fatal(err)
		}
		return
	}
	if spec := os.Getenv(throngVariable); spec != "" {
		if err := serveAsThrong(spec); err != nil {
			log.Fatal(err)
		}
		return
	}
	// Every way out has to remove the servers' data, so a closed stdout must not kill
	// the program. Nor does SIGPIPE stop it, since a proxy's broken socket raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := newApp().RunContext(ctx, os.Args); ctx.Err() != nil {
		log.Fatal("bench: interrupted")
	} else if err != nil {
		log.Fatal("bench: ", err)
	}
}

func newApp() *cli.App {
	var o options
	return &cli.App{
		Name:      "bench",
		Usage:     "measure ralock on loopback",
		UsageText: "scripts/bench.sh [flags] [compare] [stall] [wide] [idle] [crowd] [durable] [large]",
		Description: "compare  beside etcd, ZooKeeper, Redlock, Redis and PostgreSQL (the default; 5 minutes)\n" +
			"stall    how long each stalls when a server is killed or frozen (4 minutes)\n" +
			"wide     each feature, polling, operations, cluster sizes and slow links (3 minutes)\n" +
			"idle     what idle agents cost, and whether 32 keep their view (11 minutes)\n" +
			"crowd    three members serve many remote clients, while a member and then most clients die (1 minute)\n" +
			"durable  stored holds beside etcd with fsync, and faults with 100,000 of them (2 minutes)\n" +
			"large    64 agents found a cluster, idle, restart in turn and lose a third (7 minutes)",
		HideHelpCommand: true,
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "systems", Usage: "in compare and stall, only these: " + strings.Join(systemKeys(), ",")},
			&cli.StringSliceFlag{Name: "workloads", Usage: "compare only these: " + strings.Join(comparisons(), ",")},
			&cli.StringSliceFlag{Name: "parts", Usage: "of wide, only these: " + strings.Join(widePartNames(), ",")},
			&cli.IntSliceFlag{Name: "sizes", Value: cli.NewIntSlice(3, 9, 16, 32), Usage: "of clusters in wide; idle watches the largest"},
			&cli.DurationFlag{Name: "duration", Value: 1200 * time.Millisecond, Destination: &o.duration, Usage: "of one run"},
			&cli.IntFlag{Name: "rounds", Value: 3, Destination: &o.rounds, Usage: "runs to take the median of"},
			&cli.DurationFlag{Name: "watch", Value: 10 * time.Minute, Destination: &o.watch, Usage: "how long idle watches the large cluster"},
			&cli.IntFlag{Name: "clients", Value: 10_000, Destination: &o.clients, Usage: "in crowd; a fifth of them hold a lock"},
			&cli.IntFlag{Name: "members", Value: founding.MaxSize, Destination: &o.members, Usage: "in large"},
			&cli.StringFlag{Name: "profiles", Destination: &o.profiles, Usage: "write a CPU profile of each worker's runs to `DIR`"},
			&cli.BoolFlag{Name: "write", Destination: &o.write, Usage: "put the tables into the docs"},
			&cli.StringFlag{Name: "ralock", Value: "ralock", Destination: &o.ralock, Usage: "the `PROGRAM` to run agents with", DefaultText: "built from this checkout"},
			&cli.StringFlag{Name: "root", Value: ".", Destination: &o.root, Hidden: true},
		},
		Action: func(c *cli.Context) error {
			if o.write && slices.ContainsFunc([]string{"systems", "workloads", "parts", "profiles"}, c.IsSet) {
				return errors.New("--write needs a whole run; drop --systems, --workloads, --parts and --profiles")
			}
			o.sizes = slices.Sorted(slices.Values(c.IntSlice("sizes")))
			var errs [4]error
			o.systems, errs[0] = choose("system", c.StringSlice("systems"), systemKeys())
			o.workloads, errs[1] = choose("workload", c.StringSlice("workloads"), comparisons())
			o.parts, errs[2] = choose("part", c.StringSlice("parts"), widePartNames())
			errs[3] = o.check()
			if err := errors.Join(errs[:]...); err != nil {
				return err
			}
			r := newReport(os.Stdout)
			if !c.Args().Present() {
				return runMode(c.Context, o, "compare", r)
			}
			for _, mode := range c.Args().Slice() {
				if modes[mode] == nil {
					return fmt.Errorf("there is no mode %q; choose from compare, stall, wide, idle, crowd, durable and large, and put flags first", mode)
				}
			}
			for _, mode := range c.Args().Slice() {
				if err := runMode(c.Context, o, mode, r); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func (o options) check() error {
	switch {
	case o.rounds < 1 || o.duration <= 0 || o.watch <= 0:
		return errors.New("--rounds, --duration and --watch must be above 0")
	case o.members < 3 || o.members > founding.MaxSize:
		return fmt.Errorf("--members must be from 3 to %d", founding.MaxSize)
	case o.clients < 50:
		return errors.New("--clients must be at least 50")
	case o.sizes[0] < 3 || slices.Max(o.sizes) > maxAgents:
		return fmt.Errorf("--sizes must be from 3 to %d", maxAgents)
	}
	return nil
}

// choose returns the chosen names, or all of them if none were.
func choose(what string, chosen, all []string) ([]string, error) {
	for _, name := range chosen {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("there is no %s %q; choose from %s", what, name, strings.Join(all, ", "))
		}
	}
	if len(chosen) == 0 {
		return all, nil
	}
	return chosen, nil
}

func runMode(ctx context.Context, o options, mode string, r *report) error {
	began := time.Now()
	r.add(mode+"-machine", describeMachine())
	if err := withLab(ctx, o, func(l *lab) error { return modes[mode](l, r) }); err != nil {
		return err
	}
	if r.summary != nil && r.crashes != nil {
		r.pieces["headline"] = headline(r.summary, r.crashes).String()
	}
	log.Printf("%s took %v", mode, time.Since(began).Round(time.Second))
	if o.write {
		return r.write(o.root)
	}
	return nil
}
