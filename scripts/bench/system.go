package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"regexp"
	"strings"

	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// hosts is the number of servers in a fault-tolerant system, and of workers in any.
const hosts = 3

// system is a lock service in the comparison.
type system struct {
	key, title string
	ours       bool
	tolerant   bool // survives the loss of a server
	led        bool // one server is the leader
	warmUp     int  // extra runs before the first that counts
	// start returns an error that is [exec.ErrNotFound] if the system is not installed.
	start func(*lab) (*deployment, error)
	// connect runs in a worker, and returns n clients.
	connect func(ctx context.Context, s site, n int) ([]bench.Client, error)
}

var systems = []*system{viaAgent, viaTLS, acknowledged, embedded, etcd, zooKeeper, redlock, oneRedis, postgres}

func systemKeys() (keys []string) {
	for _, s := range systems {
		keys = append(keys, s.key)
	}
	return keys
}

// deployment is a system that is running. A leader comes first, so that a lone
// client talks to it.
type deployment struct {
	version   string
	addresses []string
	dir       string // for the data of embedded nodes
	keyFile   string // for ralock's remote clients
	servers   []*launch.Process
	// wrap, if set, returns the command that runs `true` under a lock.
	wrap func(address string) *exec.Cmd
}

func (d *deployment) putFirst(i int) {
	d.addresses[0], d.addresses[i] = d.addresses[i], d.addresses[0]
	d.servers[0], d.servers[i] = d.servers[i], d.servers[0]
}

func (d *deployment) startServer(l *lab, cmd *exec.Cmd) error {
	p, err := l.Start(cmd)
	d.servers = append(d.servers, p)
	return err
}

// site is where a worker stands in a deployment.
type site struct {
	Host      int
	Addresses []string
	Dir       string
	KeyFile   string
}

// nearest returns the address of the worker's own server.
func (s site) nearest() string { return s.Addresses[s.Host%len(s.Addresses)] }

// oneEach gives each client a connection of its own, as separate programs would have.
func oneEach(dial func(context.Context, site) (bench.Client, error)) func(context.Context, site, int) ([]bench.Client, error) {
	return func(ctx context.Context, s site, n int) ([]bench.Client, error) {
		clients := make([]bench.Client, n)
		return clients, inParallel(n, func(i int) (err error) {
			clients[i], err = dial(ctx, s)
			return err
		})
	}
}

var versionPattern = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

// version asks a program for its version, and so finds out whether it is installed.
func (l *lab) version(program string) (string, error) {
	text, err := output(l.command(program, "--version"))
	return versionPattern.FindString(text), err
}

func notInstalled(what string) error { return fmt.Errorf("%s: %w", what, exec.ErrNotFound) }

// skips reports, and logs, that a peer could not start because it is not installed.
func (s *system) skips(err error) bool {
	if s.ours || !errors.Is(err, exec.ErrNotFound) {
		return false
	}
	log.Printf("skipping %s: %v", s.title, strings.TrimSpace(err.Error()))
	return true
}
