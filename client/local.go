package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/socket"
)

// helloTimeout is longer than a client agent looks for a member.
const helloTimeout = 6 * time.Second

// localDialer reaches the agent whose socket has this path.
type localDialer string

// errRefused marks an agent's refusal of a hello.
var errRefused = errors.New("refused the connection")

// dial connects in the newest version that the agent speaks. An agent goes on
// running while its package is upgraded, so it may be older than this program.
func (path localDialer) dial(ctx context.Context, _ remote.Wish) (*socketConn, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	for version := uint64(ipc.Version); ; version-- {
		hello := ipc.Command{Op: ipc.OpHello, ID: version, Text: programName()}
		if version >= ipc.Version2 {
			hello.PID = os.Getpid()
		}
		s, err := greet(ctx, string(path), &hello)
		if !errors.Is(err, errRefused) || version == ipc.Version1 {
			return s, err
		}
	}
}

func greet(ctx context.Context, path string, hello *ipc.Command) (*socketConn, error) {
	conn, err := dialUnix(ctx, path)
	if err != nil {
		return nil, socket.ExplainDial(path, err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	stream := netio.NewSocket(conn)
	events := frame.NewReader(stream)
	// A refusal can close the connection before the hello is written; the read tells.
	_ = netio.WriteDirect(conn, frame.Marshal(hello))
	var welcome ipc.Event
	err = events.Read(&welcome)
	switch {
	case !stop():
		err = fmt.Errorf("the agent at %s is not answering; is it frozen? (%w)", path, ctx.Err())
	case err != nil:
		err = fmt.Errorf("%s did not answer as a ralock agent: %w", path, err)
	case welcome.Kind == ipc.Denied: // a client agent's key is refused
		err = failure(welcome.Kind, welcome.Text)
	case welcome.Kind == ipc.Unavailable:
		err = fmt.Errorf("%w: %s", socket.ErrNoMember, welcome.Text)
	case welcome.Kind != ipc.Welcome:
		err = fmt.Errorf("the agent at %s %w: %s", path, errRefused, welcome.Text)
	default:
		welcome.Node.Version = hello.ID
		return newSocketConn(stream, stream, events, welcome.Node), nil
	}
	conn.Close()
	return nil, err
}

// dialUnix waits out a full listen queue, which a burst of clients can cause.
func dialUnix(ctx context.Context, path string) (*net.UnixConn, error) {
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if !errors.Is(err, syscall.EAGAIN) || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
