package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/internal/testcluster/poll"
	"github.com/ralock/ralock/node"
)

var embedded = &system{key: "embedded", title: "ralock, embedded", ours: true, tolerant: true, start: foundEmbedded, connect: embedNode}

// foundEmbedded starts no server: each worker is a node.
func foundEmbedded(l *lab) (*deployment, error) {
	d := &deployment{addresses: freeAddresses(hosts), dir: l.Dir}
	_, err := node.Init(node.Founding{DataDir: filepath.Join(d.dir, launch.Name(0)), Name: launch.Name(0)})
	return d, err
}

func embedNode(ctx context.Context, s site, clients int) ([]bench.Client, error) {
	n, err := node.Start(node.Config{
		Name:    launch.Name(s.Host),
		DataDir: filepath.Join(s.Dir, launch.Name(s.Host)),
		KeyFile: launch.KeyFile(filepath.Join(s.Dir, launch.Name(0))),
		Bind:    s.nearest(),
		Join:    s.Addresses[:min(s.Host, 1)],
		Logger:  zerolog.New(os.Stderr).Level(zerolog.InfoLevel),
	})
	if err != nil {
		return nil, err
	}
	return bench.Ralock([]*client.Client{n.Client}, clients, client.Request{}), poll.Until(ctx, func(ctx context.Context) error {
		status, err := n.Status(ctx)
		if err != nil {
			return err
		}
		return launch.CheckSettled(hosts, status)
	})
}
