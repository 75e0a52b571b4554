package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/socket"
)

const (
	helloTimeout = 5 * time.Second
	// congestion is the unsent bytes at which the client takes no more requests. So
	// the outbox never fills, which would close the connection under the holders.
	congestion = 64 << 20
)

// socketConn is a connection to an agent.
type socketConn struct {
	conn    *net.UnixConn
	version uint64
	out     *netio.Outbox

	reading bool // under the client's mutex; the reader owns the rest
	stream  *netio.Socket
	events  *frame.Reader
	event   ipc.Event
}

// errRefused marks an agent's refusal of a hello.
var errRefused = errors.New("refused the connection")

// dialAgent connects in the newest version that the agent speaks. An agent goes on
// running while its package is upgraded, so it may be older than this program.
func dialAgent(ctx context.Context, path string) (*socketConn, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	for version := uint64(ipc.Version); ; version-- {
		hello := ipc.Command{Op: ipc.OpHello, ID: version, Text: ipc.ProgramName(filepath.Base(os.Args[0]))}
		if version >= ipc.Version2 {
			hello.PID = os.Getpid()
		}
		s, err := greet(ctx, path, &hello)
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
	case welcome.Kind != ipc.Welcome:
		err = fmt.Errorf("the agent at %s %w: %s", path, errRefused, welcome.Text)
	default:
		out := netio.NewOutbox(stream, stream, math.MaxInt)
		return &socketConn{conn: conn, version: hello.ID, stream: stream, out: out, events: events}, nil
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

func (s *socketConn) Send(commands []ipc.Command, alone bool) {
	for i := range commands {
		s.out.Queue(&commands[i])
	}
	if alone {
		s.out.Flush()
	} else {
		s.out.Post()
	}
}

func (s *socketConn) congested() bool { return s.out.Backlog() > congestion }

func (s *socketConn) Close() {
	s.interrupt() // a waiter that reads need not sit out the wait below
	_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
	<-s.out.Close() // the last releases carry outcomes
	s.conn.Close()
}

// read takes an event, and delivers it with all that came along.
func (s *socketConn) read(deliver func(*ipc.Event), wait bool) error {
	s.stream.SetReadWaits(wait)
	for more := true; more; more = s.events.More() {
		if err := s.events.Read(&s.event); err != nil {
			return err
		}
		deliver(&s.event)
	}
	return nil
}

// interrupt makes read return [os.ErrDeadlineExceeded].
func (s *socketConn) interrupt() { _ = s.conn.SetReadDeadline(time.Unix(1, 0)) }
