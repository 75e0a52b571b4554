package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/ralock/ralock/internal/bench"
)

var etcd = &system{key: "etcd", title: "etcd", tolerant: true, led: true, start: startEtcd, connect: oneEach(dialEtcd)}

func startEtcd(l *lab) (*deployment, error) { return startEtcdIn(l, l.memory, "--unsafe-no-fsync") }

func startEtcdOnDisk(l *lab) (*deployment, error) { return startEtcdIn(l, l.Dir) }

func startEtcdIn(l *lab, dir string, flags ...string) (*deployment, error) {
	version, err := l.version("etcd")
	if err != nil {
		return nil, err
	}
	d := &deployment{version: version, addresses: freeAddresses(hosts)}
	peers := freeAddresses(hosts)
	var members []string
	for i, peer := range peers {
		members = append(members, fmt.Sprintf("etcd%d=http://%s", i, peer))
	}
	for i, address := range d.addresses {
		name := fmt.Sprint("etcd", i)
		err := d.startServer(l, l.command("etcd", append(flags, "--name", name, "--initial-cluster", strings.Join(members, ","),
			"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
			"--listen-peer-urls", "http://"+peers[i], "--initial-advertise-peer-urls", "http://"+peers[i],
			"--data-dir", filepath.Join(dir, name), "--logger", "zap", "--log-level", "error")...))
		if err != nil {
			return nil, err
		}
	}
	if _, err := exec.LookPath("etcdctl"); err == nil {
		d.wrap = func(address string) *exec.Cmd {
			return l.command("etcdctl", "--endpoints", address, "lock", "command", "true")
		}
	}
	return d, d.servers[0].Await(l.ctx, func(ctx context.Context) error {
		for i, address := range d.addresses {
			if etcdLeads(ctx, address) {
				d.putFirst(i)
				return nil
			}
		}
		return errors.New("etcd has no leader")
	})
}

func newEtcdClient(address string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop()})
}

func etcdLeads(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	c, err := newEtcdClient(address)
	if err != nil {
		return false
	}
	defer c.Close()
	status, err := c.Status(ctx, address)
	return err == nil && status.Leader == status.Header.MemberId
}

type etcdClient struct {
	session *concurrency.Session
	held    *concurrency.Mutex
}

func dialEtcd(_ context.Context, s site) (bench.Client, error) {
	c, err := newEtcdClient(s.nearest())
	if err != nil {
		return nil, err
	}
	session, err := concurrency.NewSession(c)
	return &etcdClient{session: session}, err
}

func (c *etcdClient) Lock(ctx context.Context, name string) error {
	c.held = concurrency.NewMutex(c.session, name)
	return c.held.Lock(ctx)
}

func (c *etcdClient) Unlock() error { return c.held.Unlock(context.Background()) }
