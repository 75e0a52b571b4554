package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// maxAgents lets every agent have a client.
const maxAgents = bench.MaxClients

// cluster is real ralock agents, with their default settings.
type cluster struct {
	*lab
	algorithm string
	delay     time.Duration // of every link, each way
	flags     []string      // for other settings
	agents    []*agent
}

type agent struct {
	*launch.Agent
	flags   []string
	startUp time.Duration // from its latest start until it could grant
}

func newCluster(l *lab, algorithm string, size int, delay time.Duration) (*cluster, error) {
	c := &cluster{lab: l, algorithm: algorithm, delay: delay}
	return c, c.grow(size)
}

// grow adds agents one at a time, and returns once each of them sees all.
func (c *cluster) grow(size int) error {
	for len(c.agents) < size {
		a, err := c.add()
		if err != nil {
			return err
		}
		c.agents = append(c.agents, a)
	}
	for _, a := range c.agents {
		if err := a.Await(c.ctx, a.checkLinks); err != nil {
			return err
		}
	}
	return c.settle()
}

// checkLinks refuses a relayed link, which would cost messages and time.
func (a *agent) checkLinks(ctx context.Context) error {
	members, err := a.Members(ctx)
	for _, m := range members {
		if m.Link != "self" && m.Link != "direct" {
			return fmt.Errorf("%s has no direct link to %s", a.Name, m.Name)
		}
	}
	return err
}

// add starts an agent that founds the cluster or joins it.
func (c *cluster) add() (*agent, error) {
	bind := launch.FreeAddress()
	a := &agent{Agent: c.Agent("agent" + portOf(bind)), flags: slices.Clone(c.flags)}
	a.Bind, a.OwnSession = bind, len(c.agents) > 0 && c.agents[0].OwnSession
	if c.delay > 0 {
		front := launch.FreeAddress()
		if err := startProxy(c.ctx, front, bind, c.delay); err != nil {
			return nil, err
		}
		a.flags = append(a.flags, "--advertise", front)
	}
	if len(c.agents) == 0 {
		if err := a.Init("--algorithm", c.algorithm); err != nil {
			return nil, err
		}
	}
	return a, c.boot(a)
}

// boot starts an agent, and waits until it can grant.
func (c *cluster) boot(a *agent) (err error) {
	began := time.Now()
	if len(c.agents) == 0 {
		err = a.Start(a.flags...)
	} else {
		err = a.Join(c.ctx, c.agents[0].Agent, a.flags...)
	}
	if err != nil {
		return err
	}
	err = a.AwaitReady(c.ctx)
	a.startUp = time.Since(began)
	return err
}

// census is the sum of all agents' counters at one time.
type census struct {
	at                   time.Time
	messages, heartbeats uint64
	epoch                uint64 // the newest
	unready              int
}

func (c *cluster) census() (census, error) {
	sum := census{at: time.Now()}
	for _, a := range c.agents {
		status, err := a.Status(c.ctx)
		if err != nil {
			return sum, a.Explain(err)
		}
		for _, n := range status.Sent {
			sum.messages += n
		}
		sum.heartbeats += status.Heartbeats
		sum.epoch = max(sum.epoch, status.Epoch)
		if !status.Ready {
			sum.unready++
		}
	}
	return sum, nil
}

// heartbeatRate returns the heartbeats that one of c's agents sent in a second.
func (c *cluster) heartbeatRate(before, after census) float64 {
	return float64(after.heartbeats-before.heartbeats) / after.at.Sub(before.at).Seconds() / float64(len(c.agents))
}

// coordinatorLast lists the agents with a coordinator at the end, since a client
// there needs no messages and would flatter the algorithm.
func (c *cluster) coordinatorLast() ([]*agent, error) {
	status, err := c.agents[0].Status(c.ctx)
	var others, last []*agent
	for _, a := range c.agents {
		if a.Name == status.Coordinator {
			last = append(last, a)
		} else {
			others = append(others, a)
		}
	}
	return append(others, last...), err
}

// dial opens n connections, dealt out over the agents. Call hangUp after an error too.
func (c *cluster) dial(n int) (connections []*client.Client, hangUp func(), err error) {
	agents, err := c.coordinatorLast()
	if err != nil {
		return nil, func() {}, err
	}
	var sockets []string
	for _, a := range agents {
		sockets = append(sockets, a.Socket)
	}
	return bench.Dial(c.ctx, sockets, n)
}

// measure runs w from this process, with clients dealt out over the agents.
func (c *cluster) measure(w bench.Workload, kind client.Request, duration time.Duration, rounds int) (none bench.Result, err error) {
	connections, hangUp, err := c.dial(w.Clients)
	defer hangUp()
	if err != nil {
		return none, err
	}
	results := make([]bench.Result, rounds)
	for i := range results {
		results[i], err = bench.Measure(c.ctx, w.Plan(prefix, duration), bench.Ralock(connections, w.Clients, kind))
		if err != nil {
			return none, fmt.Errorf("%s on %d agents: %w", w.Name, len(c.agents), err)
		}
	}
	r := bench.Combine(results)
	return r, checkExclusion(c.algorithm, w, r)
}

// checkExclusion makes an overlap in ralock the end of the benchmark.
func checkExclusion(who string, w bench.Workload, r bench.Result) error {
	if r.Overlaps > 0 {
		return fmt.Errorf("EXCLUSION FAILED: %s let %d clients into a full lock in %s", who, r.Overlaps, w.Name)
	}
	return nil
}
