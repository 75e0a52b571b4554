package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	maxBacklog   = 320 << 20
)

// Dial connects to the agent at a Unix socket. With "" it uses $RALOCK_SOCKET,
// or else finds the user's agent or the system's. The context bounds only the
// dial. Without an agent, the error is [ErrUnavailable].
func Dial(ctx context.Context, path string) (*Client, error) {
	path, err := socket.Find(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return Attach(func(func(ipc.Event)) (ipc.Conn, error) {
		first := ctx
		ctx = context.Background() // for reconnecting
		s, err := greet(first, path)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		return s, nil
	})
}

// File returns a duplicate of the connection to the agent. The agent frees a
// vanished client's locks only once every duplicate is closed, so a child
// process that inherits it keeps them held. Do not read or write it, nor call
// its Fd method, which would make the client's own reads block.
func (c *Client) File() (*os.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket == nil {
		return nil, fmt.Errorf("%w: there is no connection to an agent", ErrUnavailable)
	}
	return c.socket.conn.File()
}

// greet connects and agrees on a version.
func greet(ctx context.Context, path string) (*socketConn, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	conn, err := dialUnix(ctx, path)
	if err != nil {
		return nil, socket.ExplainDial(path, err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	stream := netio.NewSocket(conn)
	events := frame.NewReader(stream)
	// A refusal can close the connection before the hello is written; the read tells.
	_ = frame.Write(conn, &ipc.Command{Op: ipc.OpHello, ID: ipc.Version, Text: ipc.ProgramName(filepath.Base(os.Args[0]))})
	var welcome ipc.Event
	err = events.Read(&welcome)
	switch {
	case !stop():
		err = fmt.Errorf("the agent at %s is not answering; is it frozen? (%w)", path, ctx.Err())
	case err != nil:
		err = fmt.Errorf("%s did not answer as a ralock agent: %w", path, err)
	case welcome.Kind != ipc.Welcome:
		err = fmt.Errorf("the agent at %s refused the connection: %s", path, welcome.Text)
	default:
		out := netio.NewOutbox(stream, stream, maxBacklog)
		return &socketConn{conn: conn, stream: stream, out: out, queue: netio.Queuer[ipc.Command](out), events: events}, nil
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

type socketConn struct {
	conn  *net.UnixConn
	out   *netio.Outbox
	queue func(ipc.Command)

	reading bool // under the client's mutex; the reader owns the rest
	stream  *netio.Socket
	events  *frame.Reader
	event   ipc.Event
}

func (s *socketConn) Send(m ipc.Command) {
	s.queue(m)
	s.out.Post()
}

// send passes on a caller's command, at once if the caller is alone. While
// others wait, more commands are sure to come, and are worth gathering.
func send(conn ipc.Conn, m ipc.Command, alone bool) {
	if s, ok := conn.(*socketConn); ok && alone {
		s.queue(m)
		s.out.Flush()
	} else {
		conn.Send(m)
	}
}

func (s *socketConn) Close() {
	s.interrupt() // a waiter that reads need not sit out the wait below
	_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
	<-s.out.Close() // the last releases carry outcomes
	s.conn.Close()
}

// read waits for an event, and delivers it with all that came along.
func (s *socketConn) read(deliver func(ipc.Event)) error {
	for more := true; more; more = s.events.More() {
		if err := s.events.Read(&s.event); err != nil {
			return err
		}
		deliver(s.event)
	}
	return nil
}

// interrupt makes read return [os.ErrDeadlineExceeded].
func (s *socketConn) interrupt() { _ = s.conn.SetReadDeadline(time.Unix(1, 0)) }

// hangUp ends the connection after a failed read, and explains the failure.
func (s *socketConn) hangUp(err error) error {
	s.out.Close()
	s.conn.Close()
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, fs.ErrClosed) {
		return errors.New("the agent went away")
	}
	return err
}
