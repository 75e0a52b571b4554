// Package local is what a member and a client agent have in common towards the
// clients on their host: accepting them, reading their hellos, and naming their users.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

const (
	maxClients = 10_000
	helloWait  = 10 * time.Second
)

// Client is a connection on the Unix socket that has said hello.
type Client struct {
	Socket   *netio.Socket
	Frames   *frame.Reader
	Hello    ipc.Command
	PID, UID int  // as this host numbers them
	Direct   bool // there is no tunnel in between
}

// Accept calls serve for each client, in a goroutine of work, and then closes its
// connection. To end it, end ctx and close the listener.
func Accept(ctx context.Context, listener net.Listener, log zerolog.Logger, work *sync.WaitGroup, serve func(*Client)) {
	slots := make(chan struct{}, maxClients)
	for failing := false; ; {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			if err == nil {
				conn.Close()
			}
			return
		}
		if err != nil { // out of descriptors, most likely; clients wait in the listen queue
			if !failing {
				log.Error().Err(err).Msg("cannot accept clients for now")
			}
			failing = true
			time.Sleep(50 * time.Millisecond)
			continue
		}
		failing = false
		select {
		case slots <- struct{}{}:
			work.Go(func() {
				greet(ctx, conn, serve)
				<-slots
			})
		default:
			refuse(conn, fmt.Errorf("it already has %d clients, which is the limit", maxClients))
		}
	}
}

func refuse(conn net.Conn, why error) {
	_ = frame.Write(conn, &ipc.Event{Kind: ipc.Refused, Text: why.Error()}) // the first write cannot block
	conn.Close()
}

func greet(ctx context.Context, conn net.Conn, serve func(*Client)) {
	defer conn.Close()
	socket := netio.NewSocket(conn)
	c := &Client{Socket: socket, Frames: frame.NewReader(socket)}
	if err := c.readHello(ctx); err != nil {
		refuse(conn, err)
		return
	}
	c.PID, c.UID = socket.PeerCredentials()
	serve(c)
}

func (c *Client) readHello(ctx context.Context) (err error) {
	defer context.AfterFunc(ctx, func() { c.Socket.Close() })()
	_ = c.Socket.SetReadDeadline(time.Now().Add(helloWait))
	defer c.Socket.SetReadDeadline(time.Time{})
	c.Direct, err = c.Socket.PeekDirect()
	if err != nil || c.Frames.Read(&c.Hello) != nil {
		return errNoHello
	}
	return CheckHello(&c.Hello)
}

var errNoHello = errors.New("the first frame must be a hello")

// CheckHello returns what is wrong with a client's first frame, if anything.
func CheckHello(hello *ipc.Command) error {
	switch {
	case hello.Op != ipc.OpHello:
		return errNoHello
	case hello.ID < ipc.Version1 || hello.ID > ipc.Version:
		return fmt.Errorf("it speaks versions %d to %d of the socket protocol, and this client version %d; upgrade the older one",
			ipc.Version1, ipc.Version, hello.ID)
	}
	return nil
}

// HasOwnPIDs reports whether the client numbers processes differently, as in a
// container, so that a pid which it gives means nothing on this host.
func (c *Client) HasOwnPIDs() bool { return c.Hello.PID != 0 && c.Hello.PID != c.PID }

// IsGone reports whether a failure to read proves that every process which had the
// connection has closed it or died.
func (c *Client) IsGone(err error) bool {
	return c.Direct && (err == io.EOF || errors.Is(err, syscall.ECONNRESET))
}
