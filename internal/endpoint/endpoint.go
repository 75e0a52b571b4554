// Package endpoint decides which agent a command uses, from its flags and variables.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/socket"
)

// Endpoint is a local agent's socket, or members to reach with a client key. With
// neither it stands for what the environment says.
type Endpoint struct {
	Socket  string
	Servers []string
	KeyFile string
}

// Check returns what is wrong with the flags that e was given by, if anything.
func (e Endpoint) Check() error {
	switch {
	case e.Socket != "" && e.Servers != nil:
		return errors.New("--socket and --server do not go together")
	case e.KeyFile != "" && !e.IsRemote():
		return errors.New("--key-file goes with --server; a local agent needs no key")
	}
	return nil
}

// IsRemote reports whether e is reached over the network. A flag comes before a variable,
// and RALOCK_SERVER before RALOCK_SOCKET. That one and RALOCK_KEY_FILE decide nothing,
// since they may be set for an agent's sake.
func (e Endpoint) IsRemote() bool { return e.servers() != nil }

func (e Endpoint) servers() []string {
	if list := os.Getenv("RALOCK_SERVER"); list != "" && e.Socket == "" && e.Servers == nil {
		return []string{list}
	}
	return e.Servers
}

// Find returns e with its Socket set, unless it is remote.
func (e Endpoint) Find() (_ Endpoint, err error) {
	if e.IsRemote() {
		return e, nil
	}
	e.Socket, err = socket.Find(e.Socket)
	if err != nil {
		return e, fmt.Errorf("%w: %w", client.ErrUnavailable, err)
	}
	return e, nil
}

// UsageError is a list of servers or a key file that cannot be used.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Dial connects. Its error is [client.ErrUnavailable], [client.ErrDenied] or a [UsageError].
func (e Endpoint) Dial(ctx context.Context) (*client.Client, error) {
	if !e.IsRemote() {
		return client.Dial(ctx, e.Socket)
	}
	c, err := client.DialServers(ctx, e.servers(), e.KeyFile)
	if err != nil && !errors.Is(err, client.ErrUnavailable) && !errors.Is(err, client.ErrDenied) {
		return nil, UsageError{err}
	}
	return c, err
}
