package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/socket"
)

// Dial connects to the agent at a Unix socket. The context bounds only the dial.
// Without an agent, the error is [ErrUnavailable].
//
// With "" it calls [DialServers] if $RALOCK_SERVER is set. Otherwise it uses
// $RALOCK_SOCKET, or else finds the user's agent or the system's.
func Dial(ctx context.Context, path string) (*Client, error) {
	if servers := os.Getenv("RALOCK_SERVER"); path == "" && servers != "" {
		return DialServers(ctx, []string{servers}, "")
	}
	path, err := socket.Find(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return dialWith(ctx, localDialer(path))
}

// DialServers connects to one of a cluster's members, each given as a host or a
// host:port, and moves to another whenever that one fails. The context bounds only
// the dial.
//
// The key file is from "ralock keygen --client"; "" means $RALOCK_KEY_FILE. It is read
// again for each new connection, so it can be replaced under a running program.
//
// The error is [ErrDenied] if the key is refused, and [ErrUnavailable] if no member
// answers. Any other means that the addresses or the file are not valid.
func DialServers(ctx context.Context, servers []string, keyFile string) (*Client, error) {
	d, err := newServerDialer(servers, cmp.Or(keyFile, os.Getenv("RALOCK_KEY_FILE")))
	if err != nil {
		return nil, err
	}
	return dialWith(ctx, d)
}

// dialer makes a client's connections, one at a time.
type dialer interface {
	dial(context.Context, remote.Wish) (*socketConn, error)
}

func dialWith(ctx context.Context, d dialer) (*Client, error) {
	s, err := d.dial(ctx, remote.Wish{})
	if err != nil {
		return nil, dialFailure(err)
	}
	c := newClient(secretID())
	c.redial.dialer = d
	c.adopt(s)
	return c, nil
}

// dialFailure makes a dialer's error either [ErrDenied] or [ErrUnavailable].
func dialFailure(err error) error {
	switch {
	case errors.Is(err, ErrDenied):
		return err
	case errors.Is(err, remote.ErrDenied):
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func secretID() uint64 {
	var id [8]byte
	rand.Read(id[:])
	return max(1, binary.BigEndian.Uint64(id[:]))
}

func programName() string { return ipc.ProgramName(filepath.Base(os.Args[0])) }
