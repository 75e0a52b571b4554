// Command faults tests real agents under faults. scripts/faults.sh builds it
// and starts it in namespaces of its own; docs/testing.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
)

const usage = `usage: scripts/faults.sh MODE [flags]

  short       every kind of fault once, on both algorithms, and resume; never judges speed
  random      random faults under load
  scenarios   the timing bounds and resume, one scenario at a time
  sickness    one sick host harms only itself: a table, for 3 and 5 hosts and both algorithms
  soak        load and churn, watching memory, descriptors and goroutines
  saturated   holders keep their locks while every core is busy

RALOCK names a binary to test in place of a fresh build.

`

type options struct {
	algorithm string
	nodes     int
	lease     time.Duration
	seed      uint64
	faults    int
	trials    int
	only      *regexp.Regexp
	duration  time.Duration
	burn      bool
	durable   bool
	timed     bool
	keep      bool
	tabular   bool // a test that passes prints only its row
}

// selects reports whether -only lets a fault or scenario run.
func (o options) selects(name string) bool { return o.only.MatchString(name) }

// A test is one cluster's work.
type test struct {
	name string
	options
	body func(*cluster)
}

func main() {
	if len(os.Args) == 4 && os.Args[1] == "job" {
		job(os.Args[2], style(os.Args[3]))
		if style(os.Args[3]).fails() {
			os.Exit(exitJobFailed)
		}
		return
	}
	batches, err := plan(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err == nil {
		err = checkSandbox()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(64)
	}

	if batches[0][0].tabular {
		printSicknessHeading()
	}
	var mu sync.Mutex
	passed := map[bool]int{}
	for _, batch := range batches {
		var wg sync.WaitGroup
		for _, t := range batch {
			wg.Go(func() {
				ok := t.run()
				mu.Lock()
				defer mu.Unlock()
				passed[ok]++
			})
		}
		wg.Wait()
	}
	fmt.Printf("%d passed, %d failed\n", passed[true], passed[false])
	if passed[false] > 0 {
		os.Exit(1)
	}
}

// plan turns the command line into batches of tests that run side by side.
func plan(args []string) ([][]test, error) {
	o := options{only: new(regexp.Regexp)}
	flags := flag.NewFlagSet("faults", flag.ExitOnError)
	flags.StringVar(&o.algorithm, "algorithm", "ra", "ra or central")
	flags.IntVar(&o.nodes, "nodes", 5, "members, from 3 to 32")
	flags.DurationVar(&o.lease, "lease", 5*time.Second, "the cluster's lease")
	flags.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "picks the faults and their victims; random unless given")
	flags.IntVar(&o.faults, "faults", 200, "random: how many faults")
	flags.IntVar(&o.trials, "trials", 0, "trials of each scenario (5), or hosts that have each sickness in turn (all for a single event, or else 1)")
	flags.TextVar(o.only, "only", regexp.MustCompile(""), "only the faults or scenarios whose name matches this `regexp`")
	flags.DurationVar(&o.duration, "duration", 0, "length of soak (30m), saturated (10m) or a lasting sickness (30s; packet loss 1m)")
	flags.BoolVar(&o.durable, "durable", false, "add durable holds, --hold-on-failure and --once-per to the load, as short does")
	flags.BoolVar(&o.burn, "burn", true, "saturated: start two busy loops for each core")
	flags.BoolVar(&o.timed, "timed", true, "fail on a missed time bound or a needless loss, rather than only report it")
	flags.BoolVar(&o.keep, "keep", false, "keep the logs and histories of tests that pass")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	if len(args) == 0 || args[0] == "help" || strings.HasPrefix(args[0], "-") {
		flags.Usage()
		if len(args) == 0 || !strings.Contains(args[0], "help") && args[0] != "-h" {
			return nil, errors.New("the mode comes first")
		}
		return nil, flag.ErrHelp
	}
	_ = flags.Parse(args[1:]) // exits on an error
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	} else if o.nodes < 3 || o.nodes > 32 {
		return nil, fmt.Errorf("-nodes must be from 3 to 32, not %d", o.nodes)
	}

	var batches [][]test
	switch mode := args[0]; mode {
	case "short":
		batches = [][]test{shortTests(o)}
	case "random":
		if len(o.selectedFaults()) > 0 {
			batches = [][]test{{{mode, o, randomFaults}}}
		}
	case "scenarios":
		for _, s := range scenarios {
			t := test{s.name, o, s.run}
			t.nodes = max(t.nodes, leastNodes[s.name])
			switch {
			case !o.selects(s.name):
			case s.name == cappedName && os.Getenv("FAULTS_CGROUP") == "":
				fmt.Println(s.name, "skipped: it needs root, and a cgroup with the cpu controller")
			default:
				batches = append(batches, []test{t})
			}
		}
	case "sickness":
		algorithms, sizes := []string{"ra", "central"}, []int{3, 5}
		flags.Visit(func(given *flag.Flag) {
			switch given.Name {
			case "algorithm":
				algorithms = []string{o.algorithm}
			case "nodes":
				sizes = []int{o.nodes}
			}
		})
		batches = sicknessTests(o, algorithms, sizes)
	case "soak":
		batches = [][]test{{{mode, o, soak}}}
	case "saturated":
		batches = [][]test{{{mode, o, saturated}}}
	default:
		return nil, fmt.Errorf("unknown mode %q; see scripts/faults.sh help", mode)
	}
	if len(batches) == 0 {
		return nil, fmt.Errorf("no fault or scenario that can run here has a name that matches %q", o.only)
	}
	return batches, nil
}

// checkSandbox keeps the suite off a real network, where it would change the
// firewall.
func checkSandbox() error {
	routes, err := os.ReadFile("/proc/net/route")
	if err != nil || strings.Count(string(routes), "\n") > 1 || os.Getenv("FAULTS_DIR") == "" {
		return errors.New("not in an empty network namespace; start the suite with scripts/faults.sh")
	}
	return nil
}
