// Package testcluster runs clusters of nodes inside a test's process. For agents
// in processes of their own, see package launch.
package testcluster

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/internal/testcluster/poll"
	"github.com/ralock/ralock/node"
)

// Patience bounds every wait. It is generous, since tests assert no speed.
const Patience = poll.Patience

// Options are the cluster's settings. Zero values are the defaults.
type Options struct {
	Lease     time.Duration
	Algorithm string
}

// Cluster is nodes named n1, n2, ... on loopback, each with a socket.
type Cluster struct {
	Nodes   []*node.Node
	Sockets []string
	Configs []node.Config

	t   testing.TB
	dir string
	key string
}

// Start returns a cluster whose nodes are all ready. It ends with the test.
func Start(t testing.TB, size int, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: launch.ForTest(t, "").Dir}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, n := range c.Nodes {
			closing.Go(func() { _ = n.Close() })
		}
		closing.Wait()
	})
	founder := c.NextConfig()
	founded, err := node.Init(node.Founding{DataDir: founder.DataDir, Name: founder.Name, Lease: options.Lease, Algorithm: options.Algorithm})
	if err != nil {
		t.Fatal(err)
	}
	c.key = founded.KeyFile
	for range size {
		c.Add()
	}
	c.Await(size)
	return c
}

// NextConfig returns the settings of the node that Add would start.
func (c *Cluster) NextConfig() node.Config {
	name := launch.Name(len(c.Nodes))
	config := node.Config{
		DataDir: filepath.Join(c.dir, name), Name: name, Bind: "127.0.0.1:0", KeyFile: c.key,
		Socket: filepath.Join(c.dir, name+".sock"),
	}
	if os.Getenv("RALOCK_TEST_LOG") != "" {
		config.Logger = zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: time.StampMilli}).With().Timestamp().Str("node", name).Logger()
	}
	for _, n := range c.Nodes {
		config.Join = append(config.Join, n.Addr())
	}
	return config
}

// Add starts one more node, and does not wait for it to join.
func (c *Cluster) Add() *node.Node {
	c.t.Helper()
	config := c.NextConfig()
	n, err := node.Start(config)
	if err != nil {
		c.t.Fatal(err)
	}
	c.Nodes, c.Sockets, c.Configs = append(c.Nodes, n), append(c.Sockets, config.Socket), append(c.Configs, config)
	return n
}

// Restart stops a node, if it is running, and starts it on a new port.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	_ = c.Nodes[i].Close()
	n, err := node.Start(c.Configs[i])
	if err != nil {
		c.t.Fatal(err)
	}
	c.Nodes[i] = n
}

// Await waits until the running nodes are ready, in one view with so many active.
func (c *Cluster) Await(active int) {
	c.t.Helper()
	err := poll.Until(context.Background(), func(ctx context.Context) error {
		var running []client.Status
		for _, n := range c.Nodes {
			if status, err := n.Status(ctx); err == nil {
				running = append(running, status)
			}
		}
		return launch.CheckSettled(active, running...)
	})
	if err != nil {
		c.t.Fatal(err)
	}
}

// Dial returns a client of a node's socket, which is closed with the test.
func (c *Cluster) Dial(i int) *client.Client {
	c.t.Helper()
	conn, err := client.Dial(context.Background(), c.Sockets[i])
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { conn.Close() })
	return conn
}

// Eventually polls until a condition holds.
func Eventually(t testing.TB, what string, met func() bool) {
	t.Helper()
	poll.Eventually(t, what, met)
}
