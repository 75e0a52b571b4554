package main

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

// timings collects several times for each operation, in order of first appearance.
type timings struct {
	order []string
	times map[string][]time.Duration
}

func (t *timings) add(operation string, took time.Duration) {
	if t.times[operation] == nil {
		t.order = append(t.order, operation)
	}
	t.times[operation] = append(t.times[operation], took)
}

// operations times what an operator does, on three agents.
func operations(l *lab, r *report) error {
	c, err := newCluster(l, "ra", hosts, 0)
	times := &timings{times: map[string][]time.Duration{}}
	for i := 0; i < l.rounds && err == nil; i++ {
		err = comeAndGo(c, times)
	}
	if err != nil {
		return err
	}
	if err := takeLarge(c, times); err != nil {
		return err
	}
	memory, err := holdMany(c, times)
	if err != nil {
		return err
	}
	t := table{{"Operation", "Median"}}
	for _, operation := range times.order {
		t.add(operation, bench.Time(bench.Median(times.times[operation])))
	}
	t.add("Memory of an agent with a third of those locks", mebibytes(memory))
	r.add("operations", t.String())
	return nil
}

func comeAndGo(c *cluster, times *timings) error {
	err := c.aside(func(l *lab) error {
		lone, err := newCluster(l, "ra", 1, 0)
		if err == nil {
			times.add("Start a founder, until it can grant", lone.agents[0].startUp)
		}
		return err
	})
	if err != nil {
		return err
	}
	a, err := c.add()
	if err != nil {
		return err
	}
	times.add("Start and join a fourth agent, until it can grant", a.startUp)

	began := time.Now()
	a.Stop(syscall.SIGTERM)
	times.add("Stop it with SIGTERM", time.Since(began))
	if err := c.boot(a); err != nil {
		return err
	}
	times.add("Start it again, until it can grant", a.startUp)

	took, err := timeCommand(a.Command("leave"))
	if err != nil {
		return err
	}
	times.add("`ralock leave`", took)
	return c.grow(hosts) // waits for the rest to agree
}

// takeLarge times the requests that have many names or places. They go round
// the agents, so that none can use a kept permission.
func takeLarge(c *cluster, times *timings) error {
	connections, hangUp, err := c.dial(hosts)
	defer hangUp()
	if err != nil {
		return err
	}
	take := func(operation string, request client.Request) error {
		for i := range 3 * hosts * c.rounds {
			connection := connections[i%hosts]
			began := time.Now()
			held, err := connection.Acquire(c.ctx, request)
			if err != nil {
				return fmt.Errorf("%s: %w", operation, err)
			}
			times.add(operation, time.Since(began))
			if err := cmp.Or(held.Unlock(), connection.Sync(c.ctx)); err != nil {
				return err
			}
		}
		return nil
	}

	for _, size := range []int{4, 256} {
		var names []string
		for i := range size {
			names = append(names, fmt.Sprint(prefix, "set-", i))
		}
		if err := take(fmt.Sprintf("Take a set of %d names", size), client.Request{Name: names[0], Also: names[1:]}); err != nil {
			return err
		}
	}

	semaphore := client.Request{Name: prefix + "semaphore", Limit: 1024}
	for i := range semaphore.Limit - 1 {
		held, err := connections[i%hosts].Acquire(c.ctx, semaphore)
		if err != nil {
			return err
		}
		defer held.Unlock()
	}
	return take("Take the last place of a semaphore of "+bench.Count(semaphore.Limit), semaphore)
}

// holdMany times commands while very many locks are held, and returns an agent's memory.
func holdMany(c *cluster, times *timings) (memory uint64, err error) {
	const many, takers = 100_000, 96
	connections, hangUp, err := c.dial(hosts)
	defer hangUp()
	if err != nil {
		return 0, err
	}
	name := func(i int) string { return fmt.Sprint(prefix, i) }
	began := time.Now()
	err = inParallel(takers, func(taker int) (err error) {
		for i := taker; i < many && err == nil; i += takers {
			_, err = connections[i%hosts].Lock(c.ctx, name(i))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	times.add("Take "+bench.Count(many)+" locks, and keep them", time.Since(began))
	if _, memory, err = c.agents[0].usage(); err != nil {
		return 0, err
	}

	for range 1000 {
		began := time.Now()
		if _, err := connections[0].TryLock(c.ctx, name(1)); !errors.Is(err, client.ErrBusy) {
			return 0, fmt.Errorf("a try for a held lock returned %v", err)
		}
		times.add("A try for one that another agent holds", time.Since(began))
	}
	for range c.rounds {
		for _, listing := range []struct {
			title string
			args  []string
		}{{"`ralock locks NAME`", []string{name(1)}}, {"`ralock locks`", nil}, {"`ralock locks --json`", []string{"--json"}}} {
			took, err := timeCommand(c.agents[0].Command(append([]string{"locks"}, listing.args...)...))
			if err != nil {
				return 0, err
			}
			times.add(listing.title+" with all held", took)
		}
	}
	listing, err := connections[0].Locks(c.ctx, "")
	if err == nil && len(listing.Locks) != many {
		err = fmt.Errorf("the agent listed %d locks of %d", len(listing.Locks), many)
	}
	return memory, err
}
