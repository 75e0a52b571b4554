package main

import (
	"context"
	"os/exec"
	"slices"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

var viaAgent = &system{key: "client", title: "ralock, Go client", ours: true, tolerant: true, inTurn: true, start: startAgents("ra"), connect: dialAgent}

func startAgents(algorithm string) func(*lab) (*deployment, error) {
	return func(l *lab) (*deployment, error) {
		c, err := newCluster(l, algorithm, hosts, 0)
		if err != nil {
			return nil, err
		}
		agents, err := c.coordinatorLast()
		d := &deployment{wrap: func(socket string) *exec.Cmd {
			return l.command(l.ralock, "run", "--socket", socket, "command", "true")
		}}
		for _, a := range slices.Backward(agents) { // a deployment has its leader first
			d.addresses, d.servers = append(d.addresses, a.Socket), append(d.servers, a.Process)
		}
		return d, err
	}
}

func dialAgent(ctx context.Context, s site, n int) ([]bench.Client, error) {
	connections, _, err := bench.Dial(ctx, []string{s.nearest()}, n) // open until the worker ends
	if err != nil {
		return nil, err
	}
	return bench.Ralock(connections, n, client.Request{}), nil
}
