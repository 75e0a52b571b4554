package main

import (
	"context"
	"os/exec"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
)

var viaAgent = &system{key: "client", title: "ralock, Go client", ours: true, tolerant: true, inTurn: true, start: startAgents, connect: dialAgent}

func startAgents(l *lab) (*deployment, error) {
	c, err := newCluster(l, "ra", hosts, 0)
	d := &deployment{wrap: func(socket string) *exec.Cmd {
		return l.command(l.ralock, "run", "--socket", socket, "command", "true")
	}}
	for _, a := range c.agents {
		d.addresses, d.servers = append(d.addresses, a.socket), append(d.servers, a.process)
	}
	return d, err
}

func dialAgent(ctx context.Context, s site, n int) ([]bench.Client, error) {
	connections, _, err := bench.Dial(ctx, []string{s.nearest()}, n) // open until the worker ends
	if err != nil {
		return nil, err
	}
	return bench.Ralock(connections, n, client.Request{}), nil
}
