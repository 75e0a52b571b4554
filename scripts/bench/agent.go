package main

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/endpoint"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/node"
)

var (
	viaAgent = &system{key: "local", title: "ralock, local client", ours: true, tolerant: true, start: startAgents("ra"), connect: dialAgent}
	viaTLS   = &system{key: "remote", title: "ralock, remote client", ours: true, tolerant: true, start: startMembers, connect: dialMember}
	// acknowledged is on the peers' terms: over TCP, and with an answer to each release.
	acknowledged = &system{key: "acknowledged", title: "ralock, remote, with `Sync`", ours: true, tolerant: true, start: startMembers, connect: oneEach(dialSyncing)}
)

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

// startMembers starts agents for clients on other hosts, and makes those a key.
func startMembers(l *lab) (*deployment, error) {
	c, err := newCluster(l, "ra", hosts, 0)
	if err != nil {
		return nil, err
	}
	d := &deployment{keyFile: l.Path(c.agents[0].Name + ".pem")}
	d.wrap = func(address string) *exec.Cmd {
		return l.command(l.ralock, "run", "--server", address, "--key-file", d.keyFile, "command", "true")
	}
	for _, a := range c.agents {
		d.addresses, d.servers = append(d.addresses, a.Bind), append(d.servers, a.Process)
	}
	key, err := node.NewClientKey(launch.KeyFile(c.agents[0].DataDir), node.ClientKey{Name: "bench"})
	return d, cmp.Or(err, os.WriteFile(d.keyFile, key, 0o600))
}

func dialMember(ctx context.Context, s site, n int) ([]bench.Client, error) {
	connections, _, err := bench.DialEach(ctx, []endpoint.Endpoint{{Servers: []string{s.nearest()}, KeyFile: s.KeyFile}}, n)
	if err != nil {
		return nil, err
	}
	return bench.Ralock(connections, n, client.Request{}), nil
}

// syncing waits for the member to acknowledge each release.
type syncing struct {
	bench.Client
	connection *client.Client
}

func dialSyncing(ctx context.Context, s site) (bench.Client, error) {
	c, err := client.DialServers(ctx, []string{s.nearest()}, s.KeyFile)
	return syncing{bench.Ralock([]*client.Client{c}, 1, client.Request{})[0], c}, err
}

func (s syncing) Unlock() error {
	return cmp.Or(s.Client.Unlock(), s.connection.Sync(context.Background()))
}
