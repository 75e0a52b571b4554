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
)

const (
	helloTimeout = 5 * time.Second
	maxBacklog   = 320 << 20
)

// Dial connects to the agent at a Unix socket. With "" it uses $RALOCK_SOCKET,
// or else finds the user's agent or the system's. The context bounds only the
// dial. Without an agent, the error is [ErrUnavailable].
func Dial(ctx context.Context, socket string) (*Client, error) {
	socket, err := ipc.FindSocket(socket)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return Attach(func(deliver func(ipc.Event), closed func(error)) (ipc.Conn, error) {
		first := ctx
		ctx = context.Background() // for reconnecting
		conn, events, err := greet(first, socket)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		out := frame.NewOutbox(frame.Direct(conn), maxBacklog)
		s := &socketConn{conn: conn, out: out, send: frame.Sender[ipc.Command](out)}
		go s.read(events, deliver, closed)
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
	s, ok := c.conn.(*socketConn)
	if !ok {
		return nil, fmt.Errorf("%w: there is no connection to an agent", ErrUnavailable)
	}
	return s.conn.File()
}

// greet connects and agrees on a version.
func greet(ctx context.Context, socket string) (*net.UnixConn, *frame.Reader, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	conn, err := dialUnix(ctx, socket)
	if err != nil {
		return nil, nil, ipc.ExplainDial(socket, err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	events := frame.NewReader(frame.Direct(conn))
	// A refusal can close the connection before the hello is written; the read tells.
	_ = frame.Write(conn, &ipc.Command{Op: ipc.OpHello, ID: ipc.Version, Text: ipc.ProgramName(filepath.Base(os.Args[0]))})
	var welcome ipc.Event
	err = events.Read(&welcome)
	switch {
	case !stop():
		err = fmt.Errorf("the agent at %s is not answering; is it frozen? (%w)", socket, ctx.Err())
	case err != nil:
		err = fmt.Errorf("%s did not answer as a ralock agent: %w", socket, err)
	case welcome.Kind != ipc.Welcome:
		err = fmt.Errorf("the agent at %s refused the connection: %s", socket, welcome.Text)
	default:
		return conn, events, nil
	}
	conn.Close()
	return nil, nil, err
}

// dialUnix waits out a full listen queue, which a burst of clients can cause.
func dialUnix(ctx context.Context, socket string) (*net.UnixConn, error) {
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if !errors.Is(err, syscall.EAGAIN) || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

type socketConn struct {
	conn *net.UnixConn
	out  *frame.Outbox
	send func(ipc.Command)
}

func (s *socketConn) Send(m ipc.Command) { s.send(m) }

func (s *socketConn) Close() {
	_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
	<-s.out.Close() // the last releases carry outcomes
	s.conn.Close()
}

func (s *socketConn) read(events *frame.Reader, deliver func(ipc.Event), closed func(error)) {
	var e ipc.Event
	for {
		err := events.Read(&e)
		if err == nil {
			deliver(e)
			continue
		}
		s.out.Close()
		s.conn.Close()
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, fs.ErrClosed) {
			err = errors.New("the agent went away")
		}
		closed(err)
		return
	}
}
