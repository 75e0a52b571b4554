package main

import (
	"context"
	"fmt"
	"log"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

// The two systems keep their data in one directory, and both sync it.
var (
	ledger      = &system{key: "ledger", title: "ralock, durable holds", ours: true, start: startAgents("ra"), connect: dialHolders}
	syncingEtcd = &system{key: etcd.key, title: "etcd, with fsync", start: startEtcdOnDisk, connect: etcd.connect}
)

// durable measures holds that are stored: beside etcd, and then with very many of them.
func durable(l *lab, r *report) error {
	if err := l.aside(func(l *lab) error { return compareDurable(l, r) }); err != nil {
		return err
	}
	return largeLedger(l, r)
}

func compareDurable(l *lab, r *report) error {
	ours, err := hire(l, ledger)
	if err != nil {
		return err
	}
	theirs, err := hire(l, syncingEtcd)
	if syncingEtcd.skips(err) {
		return nil
	} else if err != nil {
		return err
	}
	t := table{{"Acquire and release", "ralock, a second", "etcd " + theirs.version, "ralock's wait p50", "etcd's", "Ratio", "Target", "Verdict"}}
	for _, goal := range []struct {
		bench.Workload
		ratio float64
	}{{bench.Fresh, 0.25}, {bench.Spread, 2}} {
		log.Print("durable: ", goal.Name)
		var rounds [2][]bench.Result
		for range 1 + l.rounds {
			for i, c := range []*crew{ours, theirs} {
				result, err := c.run(goal.Plan(prefix, l.duration))
				if err != nil {
					return err
				}
				rounds[i] = append(rounds[i], result)
			}
		}
		a, b := bench.Combine(rounds[0][1:]), bench.Combine(rounds[1][1:]) // the first warms up
		verdict := "met"
		if a.Rate < goal.ratio*b.Rate {
			verdict = "**missed**"
		}
		t.add(goal.About(), bench.Count(a.Rate), bench.Count(b.Rate), bench.Time(a.P50), bench.Time(b.P50),
			fmt.Sprintf("%.2fx", a.Rate/b.Rate), fmt.Sprintf("%gx", goal.ratio), verdict)
	}
	r.addJudged("durable", t)
	return nil
}

// holder takes durable holds, each with a new owner.
type holder struct {
	*client.Client
	held client.Hold
}

func dialHolders(ctx context.Context, s site, n int) (holders []bench.Client, err error) {
	connections, _, err := bench.Dial(ctx, []string{s.nearest()}, n) // open until the worker ends
	for _, c := range connections {
		holders = append(holders, &holder{Client: c})
	}
	return holders, err
}

func (h *holder) Lock(ctx context.Context, name string) (err error) {
	h.held, err = h.Hold(ctx, client.HoldRequest{Name: name})
	return err
}

func (h *holder) Unlock() error { return h.Release(context.Background(), h.held.Name, h.held.Owner) }
