package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/internal/testcluster/poll"
)

// large takes one large cluster through its life. After each stage, every agent must grant a lock.
func large(l *lab, r *report) error {
	c := &cluster{lab: l}
	t := table{{fmt.Sprint(l.members, " agents"), "Took", "View changes", "CPU each", "Notes"}}
	defer func() { r.add("large", t.String()) }()
	var epoch uint64
	for _, stage := range []struct {
		title string
		run   func() (notes string, err error)
	}{
		{"Found a cluster, all at once", c.foundAtOnce},
		{"Idle", c.idleCost},
		{"Each holds a lock", c.holdingCost},
		{"Stop and start each in turn", c.stopAndStartEach},
		{"`ralock restart` each in turn", c.restartEach},
		{"Kill a third", c.killThird},
		{"As many join, one by one", c.refill},
	} {
		log.Print(strings.ToLower(stage.title))
		began, before := time.Now(), c.cpuByProcess()
		notes, err := stage.run()
		took, cpu := time.Since(began), c.meanCPUSince(before)
		if err == nil {
			err = c.lockOnEach()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", stage.title, err)
		}
		after, err := c.census()
		if err != nil {
			return err
		}
		t.add(stage.title, bench.Time(took), bench.Count(after.epoch-epoch), bench.Time(cpu), notes)
		log.Print("  ", strings.Join(t[len(t)-1][1:], ", "))
		epoch = after.epoch
	}
	return nil
}

// foundAtOnce gives every agent every address, as one name in DNS would.
func (c *cluster) foundAtOnce() (string, error) {
	key, err := output(c.command(c.ralock, "keygen"))
	if err != nil {
		return "", err
	}
	keyFile, addresses := c.Path("cluster.key"), freeAddresses(c.members)
	if err := os.WriteFile(keyFile, []byte(key), 0o600); err != nil {
		return "", err
	}
	flags := []string{"--bootstrap-expect", strconv.Itoa(c.members), "--join", strings.Join(addresses, ",")}
	for _, bind := range addresses {
		a := &agent{Agent: c.Agent("agent" + portOf(bind)), flags: flags}
		a.Bind, a.KeyFile, a.OwnSession = bind, keyFile, true
		c.agents = append(c.agents, a)
	}
	if err := inParallel(c.members, func(i int) error { return c.agents[i].Start(flags...) }); err != nil {
		return "", err
	}
	return "until all are active and ready", c.settle()
}

func (c *cluster) idleCost() (string, error) {
	if err := c.sleep(5 * time.Second); err != nil { // until the last locks are forgotten
		return "", err
	}
	got, err := watchIdle(c, min(c.watch, 20*time.Second))
	return fmt.Sprintf("the costliest: %.2f%% of a core, %s; %s heartbeats/s",
		100*got.cpu, mebibytes(got.memory), bench.Count(got.heartbeats)), err
}

func (c *cluster) holdingCost() (string, error) {
	var locks []*client.Lock
	for _, a := range c.agents {
		lock, hangUp, err := c.lockOn(a, a.Name)
		if err != nil {
			return "", err
		}
		defer hangUp()
		locks = append(locks, lock)
	}
	notes, err := c.idleCost()
	if err != nil {
		return "", err
	}
	return notes, checkHeld(locks...)
}

func (c *cluster) stopAndStartEach() (string, error) {
	return c.inTurn(func(a *agent) error {
		if err := a.Signal(syscall.SIGTERM); err != nil {
			return err
		}
		select {
		case <-a.Done():
		case <-time.After(poll.Patience):
			return a.Explain(fmt.Errorf("%s does not stop", a.Name))
		}
		if err := a.Start(a.flags...); err != nil {
			return err
		}
		return a.AwaitReady(c.ctx)
	})
}

// restartEach has each agent keep a holder through its restart.
func (c *cluster) restartEach() (string, error) {
	return c.inTurn(func(a *agent) error {
		lock, hangUp, err := c.lockOn(a, a.Name)
		if err != nil {
			return err
		}
		defer hangUp()
		if _, err := output(a.Command("restart")); err != nil {
			return a.Explain(err)
		}
		if err := a.AwaitReady(c.ctx); err != nil {
			return err
		}
		return checkHeld(lock)
	})
}

func (c *cluster) inTurn(step func(*agent) error) (string, error) {
	var longest time.Duration
	for _, a := range c.agents {
		began := time.Now()
		if err := step(a); err != nil {
			return "", err
		}
		longest = max(longest, time.Since(began))
	}
	return "the slowest: " + bench.Time(longest), c.settle()
}

// killThird lasts until the dead have been removed. A survivor holds a lock throughout.
func (c *cluster) killThird() (string, error) {
	survivors := len(c.agents) - len(c.agents)/3
	held, hangUp, err := c.lockOn(c.agents[0], "survivor")
	if err != nil {
		return "", err
	}
	defer hangUp()
	for _, a := range c.agents[survivors:] {
		if err := a.Signal(syscall.SIGKILL); err != nil {
			return "", err
		}
	}
	c.agents = c.agents[:survivors]
	killed := time.Now()
	_, release, err := c.lockOn(c.agents[1], "new")
	if err != nil {
		return "", err
	}
	release()
	notes := "until they are removed; a new lock took " + bench.Time(time.Since(killed))
	err = c.agents[0].Await(c.ctx, func(ctx context.Context) error {
		status, err := c.agents[0].Status(ctx)
		if err == nil && status.Members > max(survivors, smallCluster) {
			err = fmt.Errorf("there are still %d members", status.Members)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if err := c.settle(); err != nil {
		return "", err
	}
	return notes, checkHeld(held)
}

func (c *cluster) refill() (string, error) { return "", c.grow(c.members) }

func (c *cluster) settle() error {
	var agents []*launch.Agent
	for _, a := range c.agents {
		agents = append(agents, a.Agent)
	}
	return launch.Settle(c.ctx, agents...)
}

func (c *cluster) lockOnEach() error {
	for _, a := range c.agents {
		_, hangUp, err := c.lockOn(a, "shared by all")
		if err != nil {
			return err
		}
		hangUp()
	}
	return nil
}

// lockOn takes a lock on a connection of its own.
func (c *cluster) lockOn(a *agent, name string) (lock *client.Lock, hangUp func(), err error) {
	ctx, cancel := context.WithTimeout(c.ctx, poll.Patience)
	defer cancel()
	connection, err := client.Dial(ctx, a.Socket)
	if err != nil {
		return nil, nil, a.Explain(err)
	}
	lock, err = connection.Lock(ctx, name)
	if err != nil {
		connection.Close()
		return nil, nil, a.Explain(err)
	}
	return lock, func() { connection.Close() }, nil
}

func checkHeld(locks ...*client.Lock) error {
	if i := slices.IndexFunc(locks, func(l *client.Lock) bool { return l.Context().Err() != nil }); i >= 0 {
		return fmt.Errorf("a holder lost its lock: %w", context.Cause(locks[i].Context()))
	}
	return nil
}

// cpuByProcess returns the processor time that each running agent has used.
func (c *cluster) cpuByProcess() map[int]time.Duration {
	spent := map[int]time.Duration{}
	for _, a := range c.agents {
		spent[a.Pid()], _, _ = a.usage() // the next stage reports one that has died
	}
	return spent
}

func (c *cluster) meanCPUSince(before map[int]time.Duration) (mean time.Duration) {
	for pid, spent := range c.cpuByProcess() {
		mean += (spent - before[pid]) / time.Duration(len(c.agents))
	}
	return mean
}
