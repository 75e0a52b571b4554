package bench

import (
	"context"
	"errors"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
)

// Ralock returns n clients that take locks of one kind, dealt out over
// connections in turn. A try is repeated until it wins.
func Ralock(connections []*client.Client, n int, kind client.Request) []Client {
	clients := make([]Client, n)
	for i := range clients {
		clients[i] = &ralock{connection: connections[i%len(connections)], request: kind}
	}
	return clients
}

// Dial opens n connections, dealt out over sockets in turn. Call hangUp after
// an error too.
func Dial(ctx context.Context, sockets []string, n int) (connections []*client.Client, hangUp func(), err error) {
	var agents []endpoint.Endpoint
	for _, socket := range sockets {
		agents = append(agents, endpoint.Endpoint{Socket: socket})
	}
	return DialEach(ctx, agents, n)
}

// DialEach is [Dial] for agents that may be remote.
func DialEach(ctx context.Context, agents []endpoint.Endpoint, n int) (connections []*client.Client, hangUp func(), err error) {
	hangUp = func() {
		for _, c := range connections {
			c.Close()
		}
	}
	for i := range n {
		c, err := agents[i%len(agents)].Dial(ctx)
		if err != nil {
			return connections, hangUp, err
		}
		connections = append(connections, c)
	}
	return connections, hangUp, nil
}

type ralock struct {
	connection *client.Client
	request    client.Request
	held       *client.Lock
}

func (r *ralock) Lock(ctx context.Context, name string) (err error) {
	r.request.Name = name
	for {
		r.held, err = r.connection.Acquire(ctx, r.request)
		if !r.request.Try || !errors.Is(err, client.ErrBusy) {
			return err
		}
	}
}

func (r *ralock) Unlock() error { return r.held.Unlock() }
