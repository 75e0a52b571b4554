package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/node"
)

var embedded = &system{key: "embedded", title: "ralock, embedded", ours: true, tolerant: true, inTurn: true, start: foundEmbedded, connect: embedNode}

// foundEmbedded starts no server: each worker is a node.
func foundEmbedded(l *lab) (*deployment, error) {
	d := &deployment{addresses: l.addresses(hosts), dir: l.disk}
	_, err := node.Init(node.Founding{DataDir: filepath.Join(d.dir, nodeName(0)), Name: nodeName(0)})
	return d, err
}

func nodeName(host int) string { return fmt.Sprint("node", host) }

func embedNode(ctx context.Context, s site, clients int) ([]bench.Client, error) {
	n, err := node.Start(node.Config{
		Name:    nodeName(s.Host),
		DataDir: filepath.Join(s.Dir, nodeName(s.Host)),
		KeyFile: keyFile(filepath.Join(s.Dir, nodeName(0))),
		Bind:    s.nearest(),
		Join:    s.Addresses[:min(s.Host, 1)],
		Logger:  zerolog.New(os.Stderr).Level(zerolog.InfoLevel),
	})
	if err != nil {
		return nil, err
	}
	for ; ; time.Sleep(10 * time.Millisecond) {
		if err := n.WaitReady(ctx); err != nil {
			return nil, err
		}
		if status, err := n.Status(ctx); err != nil || status.Active == hosts {
			return bench.Ralock([]*client.Client{n.Client}, clients, client.Request{}), err
		}
	}
}
