package client

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
)

// dialScripted returns a client, and the far end of its socket. That grants
// every lock, and otherwise says only what the test writes.
func dialScripted(t *testing.T) (*Client, net.Conn) {
	dir, _ := os.MkdirTemp("", "client") // t.TempDir can be too long for a socket
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan net.Conn, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		accepted <- conn
		for commands, m := frame.NewReader(conn), (ipc.Command{}); commands.Read(&m) == nil; {
			switch m.Op {
			case ipc.OpHello:
				_ = frame.Write(conn, &ipc.Event{Kind: ipc.Welcome})
			case ipc.OpAcquire:
				_ = frame.Write(conn, &ipc.Event{Kind: ipc.Granted, ID: m.ID, Lease: leaseFor(time.Hour)})
			}
		}
	}()
	c, err := Dial(t.Context(), listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c, <-accepted
}

func pendingCalls(c *Client) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.calls)
}

func TestACallWithAnEndedContextIsNotSent(t *testing.T) {
	c, _ := dialScripted(t)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Status(gone); !errors.Is(err, context.Canceled) || pendingCalls(c) > 0 {
		t.Errorf("got %v, with %d calls pending", err, pendingCalls(c))
	}
}

func TestTheAnswerToAnAbandonedCallIsStillRead(t *testing.T) {
	c, agent := dialScripted(t)
	for pendingCalls(c) == 0 {
		brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, _ = c.Locks(brief, "")
		cancel()
	}
	if lock, err := c.Lock(t.Context(), "job"); err != nil || lock.Unlock() != nil {
		t.Fatal(err)
	}
	for range 32 { // far more than a socket holds
		if err := frame.Write(agent, &ipc.Event{Kind: ipc.Part, ID: 1, Text: strings.Repeat("x", ipc.MaxText)}); err != nil {
			t.Fatal(err)
		}
	}
}

// A pause after each batch would leave a renewal waiting behind a flood of notices.
func TestAHoldersReaderDoesNotPauseBetweenEvents(t *testing.T) {
	c, agent := dialScripted(t)
	if _, err := c.Lock(t.Context(), "job"); err != nil {
		t.Fatal(err)
	}
	for range 20 {
		lease := leaseFor(time.Hour)
		if err := frame.Write(agent, &ipc.Event{Kind: ipc.Renewed, Lease: lease}); err != nil {
			t.Fatal(err)
		}
		for seen, began := false, time.Now(); !seen; time.Sleep(time.Millisecond) {
			c.mu.Lock()
			seen = c.lease.Renew == lease.Renew
			reading := c.socket != nil && c.socket.reading
			c.mu.Unlock()
			if seen && !reading || time.Since(began) > time.Minute {
				t.Fatal("nobody is reading")
			}
		}
	}
}
