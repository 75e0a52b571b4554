package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

const manyHolds = 100_000

// ledgerTrial is a cluster with some number of holds, and what has been measured on it.
type ledgerTrial struct {
	*cluster
	client *client.Client // of the first agent
	rows   table          // of a title and a figure
}

// largeLedger gives the same faults to a cluster with an empty ledger, and to one with a large one.
func largeLedger(l *lab, r *report) error {
	var columns [2]table
	for i, holds := range []int{0, manyHolds} {
		log.Printf("durable: faults with %s holds", bench.Count(holds))
		err := l.aside(func(l *lab) (err error) {
			columns[i], err = runLedgerTrial(l, holds)
			return err
		})
		if err != nil {
			return err
		}
	}
	t := table{{"Three agents", "No holds", bench.Count(manyHolds) + " holds"}}
	for i, row := range columns[0] {
		t.add(row[0], row[1], columns[1][i][1])
	}
	r.add("ledger", t.String())
	return nil
}

func runLedgerTrial(l *lab, holds int) (table, error) {
	c, err := newCluster(l, "ra", hosts, 0)
	if err != nil {
		return nil, err
	}
	connections, hangUp, err := c.dial(1)
	defer hangUp()
	if err != nil {
		return nil, err
	}
	t := &ledgerTrial{cluster: c, client: connections[0]}
	for _, step := range []func() error{func() error { return t.fill(holds) }, t.look, t.killAndRestart, t.join} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return t.rows, nil
}

func (t *ledgerTrial) fill(holds int) error {
	const takers = 256
	began := time.Now()
	err := inParallel(takers, func(taker int) (err error) {
		for i := taker; i < holds && err == nil; i += takers {
			_, err = t.client.Hold(t.ctx, client.HoldRequest{Name: fmt.Sprint(prefix, "held-", i), TTL: time.Hour})
		}
		return err
	})
	t.rows.add("Acquire them, 256 at a time", bench.Time(time.Since(began).Truncate(10*time.Millisecond)))
	return err
}

func (t *ledgerTrial) look() error {
	a := t.agents[1]
	_, memory, err1 := a.usage()
	file, err2 := os.Stat(filepath.Join(a.DataDir, "ledger.db"))
	listing, err3 := timeCommand(a.Command("locks"))
	fresh, err4 := t.measure(bench.Fresh, client.Request{}, t.duration, t.rounds)
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return err
	}
	t.rows.add("Memory of an agent", mebibytes(memory))
	t.rows.add("Its `ledger.db`", mebibytes(uint64(file.Size())))
	t.rows.add("`ralock locks`", bench.Time(listing))
	t.rows.add("Ordinary locks a second, one client on new names", bench.Count(fresh.Rate))
	return nil
}

// waitDuring returns the longest that an ordinary lock waited while something happened.
func (t *ledgerTrial) waitDuring(event func() error) (longest time.Duration, err error) {
	const settling = 300 * time.Millisecond
	locker := bench.Ralock([]*client.Client{t.client}, 1, client.Request{})[0]
	over := make(chan error)
	go func() {
		_ = t.sleep(settling)
		err := event()
		over <- cmp.Or(err, t.sleep(settling))
	}()
	for {
		select {
		case err := <-over:
			return longest, err
		default:
			longest = max(longest, probe{Until: time.Now().Add(10 * time.Millisecond)}.run(locker))
		}
	}
}

// killAndRestart changes the ledger while the member is away, so that it has to catch up.
func (t *ledgerTrial) killAndRestart() error {
	var calms, kills, returns, startUps []time.Duration
	victim := t.agents[hosts-1]
	for range t.rounds {
		calm, err := t.waitDuring(func() error { return nil })
		if err != nil {
			return err
		}
		calms = append(calms, calm)
	}
	for range t.rounds {
		kill, err := t.waitDuring(func() error {
			victim.Stop(syscall.SIGKILL)
			return nil
		})
		if err != nil {
			return err
		}
		missed := &holder{Client: t.client}
		if err := cmp.Or(missed.Lock(t.ctx, prefix+"missed"), missed.Unlock()); err != nil {
			return err
		}
		back, err := t.waitDuring(func() error { return t.boot(victim) })
		if err := cmp.Or(err, t.grow(hosts)); err != nil {
			return err
		}
		kills, returns, startUps = append(kills, kill), append(returns, back), append(startUps, victim.startUp)
	}
	t.rows.add("Longest wait for a lock, with no fault", bench.Time(bench.Median(calms)))
	t.rows.add("The same, while a member is killed", bench.Time(bench.Median(kills)))
	t.rows.add("The same, while it starts again", bench.Time(bench.Median(returns)))
	t.rows.add("That start, until it can grant", bench.Time(bench.Median(startUps)))
	return nil
}

func (t *ledgerTrial) join() error {
	var waits, startUps []time.Duration
	for range t.rounds {
		var newcomer *agent
		wait, err := t.waitDuring(func() (err error) {
			newcomer, err = t.add()
			return err
		})
		if err != nil {
			return err
		}
		if _, err := output(newcomer.Command("leave")); err != nil {
			return err
		}
		waits, startUps = append(waits, wait), append(startUps, newcomer.startUp)
	}
	t.rows.add("Longest wait while a new member fetches the whole table", bench.Time(bench.Median(waits)))
	t.rows.add("Its start, until it can grant", bench.Time(bench.Median(startUps)))
	return nil
}
