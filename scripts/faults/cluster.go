package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// A cluster is a test's hosts, their network, and what their holders did.
type cluster struct {
	test
	id       int64
	dir      string
	launcher *launch.Launcher // never closed, since the directory outlives a test that fails
	log      *os.File
	rand     *rand.Rand // only for the test's own goroutine, so that a seed repeats its choices
	hosts    []*host    // the members
	history  history
	fates    sync.Map // of the owners of durable holds
	failed   atomic.Bool

	guests              []*host // the next two, if the test has added them
	remote, clientAgent *host

	ctx     context.Context // ends with the test
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

var clusters, serial atomic.Int64

// unique returns a name that this process has not used.
func unique(prefix string) string { return fmt.Sprint(prefix, "-", serial.Add(1)) }

func newCluster(t test) *cluster {
	c := &cluster{test: t, id: clusters.Add(1), rand: rand.New(rand.NewPCG(t.seed, 0))}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.dir = filepath.Join(os.Getenv("FAULTS_DIR"), t.algorithm+"-"+t.name)
	c.log = c.openLog("test.log")
	c.launcher = &launch.Launcher{Program: "ralock", Dir: c.dir}
	for i := range t.nodes {
		c.hosts = append(c.hosts, newHost(c, launch.Name(i), i+1))
	}
	return c
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) openLog(name string) *os.File {
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		log.Fatal(err)
	}
	f, err := os.OpenFile(c.path(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	return f
}

// found starts the cluster as an operator would.
func (c *cluster) found() {
	c.makeBridge()
	for _, h := range c.hosts {
		c.must(os.Mkdir(h.dataDir(), 0o700))
	}
	if c.name == fullDiskName {
		c.command("mount -t tmpfs -o size=256k,mode=700 disk", c.hosts[0].dataDir())
	}
	founder := c.launcher.Agent(c.hosts[0].name) // outside its namespace, which is not there yet
	c.must(founder.Init("--algorithm", c.algorithm, "--lease", c.lease.String()))
	key, err := os.ReadFile(launch.KeyFile(founder.DataDir))
	c.must(err)
	c.must(os.WriteFile(c.path("cluster.key"), key, 0o600))

	c.heal()
	for _, h := range c.hosts {
		h.connect()
	}
	c.settle()
}

// heal ends every fault.
func (c *cluster) heal() {
	c.uncut()
	for _, h := range c.everyone() {
		h.signalAll(syscall.SIGCONT)
	}
	for _, h := range c.everyone() {
		h.boot()
	}
}

// settle waits until every member is active, and every host can lock.
func (c *cluster) settle() {
	var agents []*launch.Agent
	for _, h := range c.hosts {
		agents = append(agents, h.service)
	}
	ctx, cancel := context.WithTimeout(c.ctx, c.patience())
	defer cancel()
	c.must(launch.Settle(ctx, agents...))
	c.progress(c.everyone())
}

// progress returns how long it takes until each of hosts has got a free lock.
func (c *cluster) progress(hosts []*host) time.Duration {
	began := now()
	var probes []*holder
	for _, h := range hosts {
		probes = append(probes, h.take(goClient, client.Request{Name: unique("probe")}, 0))
	}
	last := began
	for _, p := range probes {
		last = max(last, p.entry().Start)
	}
	return last - began
}

// recoveryBound is the promised time from the last fault until locks work.
func (c *cluster) recoveryBound() time.Duration { return c.lease*12/10 + time.Second }

// without returns the other members.
func (c *cluster) without(hosts ...*host) []*host {
	return slices.DeleteFunc(slices.Clone(c.hosts), func(h *host) bool { return slices.Contains(hosts, h) })
}

func (c *cluster) close() {
	c.cancel()
	for _, h := range c.everyone() {
		h.powerOff()
	}
	c.workers.Wait()
	for _, h := range c.everyone() {
		if h.client != nil {
			h.client.Close()
		}
	}
	_ = syscall.Unmount(c.hosts[0].dataDir(), 0) // if it is a small disk
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }
