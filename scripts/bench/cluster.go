package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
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
	*process
	name, dir, socket, address string
	args                       []string
	startUp                    time.Duration // from its latest start until it could grant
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
		err := c.await(a.process, func(ctx context.Context) error {
			members, err := ask(ctx, a, (*client.Client).Members)
			unlinked := func(m client.Member) bool { return m.State != "active" || m.Link != "self" && m.Link != "direct" }
			if err == nil && (len(members) != size || slices.ContainsFunc(members, unlinked)) {
				return fmt.Errorf("%s sees %v", a.name, members)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// add starts an agent that founds the cluster or joins it.
func (c *cluster) add() (*agent, error) {
	dir, err := os.MkdirTemp(c.disk, "")
	if err != nil {
		return nil, err
	}
	bind := c.address()
	a := &agent{name: "agent" + portOf(bind), dir: dir, socket: filepath.Join(dir, "sock"), address: bind}
	if c.delay > 0 {
		a.address = c.address()
		if err := startProxy(c.ctx, a.address, bind, c.delay); err != nil {
			return nil, err
		}
	}
	a.args = []string{"agent", "--data-dir", dir, "--name", a.name, "--socket", a.socket, "--bind", bind, "--advertise", a.address}
	a.args = append(a.args, c.flags...)
	if len(c.agents) > 0 {
		a.args = append(a.args, "--join", c.agents[0].address, "--key-file", keyFile(c.agents[0].dir))
	} else if _, err := output(c.command(c.ralock, "init", "--data-dir", dir, "--name", a.name, "--algorithm", c.algorithm)); err != nil {
		return nil, err
	}
	return a, c.boot(a)
}

func keyFile(dataDir string) string { return filepath.Join(dataDir, "cluster.key") }

// boot starts an agent, and waits until it can grant.
func (c *cluster) boot(a *agent) (err error) {
	began := time.Now()
	if a.process, err = c.start(c.command(c.ralock, a.args...)); err != nil {
		return err
	}
	err = c.await(a.process, func(ctx context.Context) error {
		status, err := ask(ctx, a, (*client.Client).Status)
		if err == nil && !status.Ready {
			return errors.New(status.Problem)
		}
		return err
	})
	a.startUp = time.Since(began)
	return err
}

func ask[T any](ctx context.Context, a *agent, question func(*client.Client, context.Context) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, bench.Patience)
	defer cancel()
	c, err := client.Dial(ctx, a.socket)
	if err != nil {
		return answer, err
	}
	defer c.Close()
	return question(c, ctx)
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
		status, err := ask(c.ctx, a, (*client.Client).Status)
		if err != nil {
			return sum, a.explain(err)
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

// sockets lists the agents' sockets with a coordinator's last, since a client
// there needs no messages and would flatter the algorithm.
func (c *cluster) sockets() ([]string, error) {
	status, err := ask(c.ctx, c.agents[0], (*client.Client).Status)
	var sockets, last []string
	for _, a := range c.agents {
		if a.name == status.Coordinator {
			last = append(last, a.socket)
		} else {
			sockets = append(sockets, a.socket)
		}
	}
	return append(sockets, last...), err
}

// measure runs w from this process, with clients dealt out over the agents.
func (c *cluster) measure(w bench.Workload, kind client.Request, duration time.Duration, rounds int) (none bench.Result, err error) {
	sockets, err := c.sockets()
	if err != nil {
		return none, err
	}
	connections, hangUp, err := bench.Dial(c.ctx, sockets, w.Clients)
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
