package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
)

// File returns a duplicate of the connection to the agent. The agent frees a
// vanished client's locks only once every duplicate is closed, so a child
// process that inherits it keeps them held. That lasts until the client connects
// again. Do not read or write it, nor call its Fd method, which would make the
// client's own reads block.
//
// It fails with [ErrUnavailable] if there is no Unix socket: between two
// connections, after [DialServers], and in an embedded node.
func (c *Client) File() (*os.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil {
		if conn, ok := c.socket.socket.Conn.(*net.UnixConn); ok {
			return conn.File()
		}
	}
	return nil, fmt.Errorf("%w: there is no connection to a local agent", ErrUnavailable)
}

// Cluster returns the id that [Status] has, without asking. It is "" in an embedded node,
// and if the agent was in no cluster when the client connected, or is too old to say.
func (c *Client) Cluster() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.redial.cluster == 0 {
		return ""
	}
	return fmt.Sprintf("%016x", c.redial.cluster)
}

// adopt makes s the client's connection, unless the present one will do. The session
// then asks again for whatever is held or waited for.
func (c *Client) adopt(s *socketConn) {
	defer c.flush()
	c.sending.Lock() // commands that are on their way out go before the detach
	defer c.sending.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.conn != nil && (s.node.Unfit || !c.session.Restless()) {
		go s.Close()
		return
	}
	if c.conn != nil {
		c.leaveLocked("its member failed")
	}
	c.conn, c.socket = s, s
	c.redial.noteConnection(s)
	now := boottime.Now()
	c.session.Connected(s.node, now)
	c.listening = c.listening || c.session.Resuming() // for the answers to receipts
	c.ensureReaderLocked()
	c.followLocked(now)
}

// disconnected gives up a connection that could not be read.
func (c *Client) disconnected(s *socketConn, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != s { // it has been left or closed
		return
	}
	why := cause.Error()
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) || errors.Is(cause, syscall.ECONNRESET) {
		why = cmp.Or(s.farewell, "the agent went away")
	}
	c.leaveLocked(why)
	c.followLocked(boottime.Now())
}

// leaveLocked ends the client's use of its socket, while the work under its locks goes on.
func (c *Client) leaveLocked(why string) {
	s := c.socket
	commands := c.session.TakeCommands(nil)
	if s.node.Version >= ipc.Version2 {
		commands = append(commands, ipc.Command{Op: ipc.OpDetach})
	}
	s.Send(commands, false)
	s.interrupt()
	// An agent that is well, and has not had the detach, takes the end of a Unix
	// socket to mean that the work is over.
	time.AfterFunc(boottime.Until(c.session.LeaseEnd()), s.Close)

	now := boottime.Now()
	c.conn, c.socket = nil, nil
	c.redial.lostAt = now
	c.failCallsLocked(brokenError(why))
	c.session.Disconnected(why, now)
}
