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

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
)

// dialScripted returns a client, and the far end of its socket. That grants
// a lock that is named after a duration, with a lease of that length, and
// otherwise says only what the test writes.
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
				if d, err := time.ParseDuration(m.Request.Name); err == nil {
					_ = frame.Write(conn, &ipc.Event{Kind: ipc.Granted, ID: m.ID, Lease: leaseFor(d)})
				}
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
	if lock, err := c.Lock(t.Context(), "1h"); err != nil || lock.Unlock() != nil {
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
	lock, err := c.Lock(t.Context(), "1h")
	if err != nil {
		t.Fatal(err)
	}
	lock.Context()
	for range 20 {
		lease := leaseFor(time.Hour)
		if err := frame.Write(agent, &ipc.Event{Kind: ipc.Renewed, Lease: lease}); err != nil {
			t.Fatal(err)
		}
		for seen, began := false, time.Now(); !seen; time.Sleep(time.Millisecond) {
			c.mu.Lock()
			seen = c.session.LeaseEnd() == lease.Gone
			reading := c.socket != nil && c.socket.reading
			c.mu.Unlock()
			if seen && !reading || time.Since(began) > time.Minute {
				t.Fatal("nobody is reading")
			}
		}
	}
}

func leaseFor(d time.Duration) ipc.Lease {
	stop := boottime.Now().Add(d)
	return ipc.Lease{Renew: stop, Stop: stop, Gone: stop.Add(time.Minute)}
}

func mustLock(t *testing.T, c *Client, name string) *Lock {
	t.Helper()
	lock, err := c.Lock(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return lock
}

func wantLoss(t *testing.T, ctx context.Context) {
	t.Helper()
	select {
	case <-ctx.Done():
	case <-time.After(20 * time.Second):
	}
	if !errors.Is(context.Cause(ctx), ErrLost) {
		t.Fatalf("the cause is %v", context.Cause(ctx))
	}
}

func TestASilentAgentEndsTheContext(t *testing.T) {
	c, _ := dialScripted(t)
	wantLoss(t, mustLock(t, c, "2s").Context())
}

func TestWithoutAnAgentALockLastsUntilItsLeaseEnds(t *testing.T) {
	c, agent := dialScripted(t)
	stop := time.Now().Add(2 * time.Second)
	ctx := mustLock(t, c, "2s").Context()
	agent.Close()
	wantLoss(t, ctx)
	if why := context.Cause(ctx).Error(); time.Now().Before(stop) || !strings.Contains(why, "the agent went away") {
		t.Errorf("%v before its lease ends: %s", time.Until(stop), why)
	}
}

func TestUnlockKnowsOfALossThatNobodyHasRead(t *testing.T) {
	c, agent := dialScripted(t)
	lock := mustLock(t, c, "1h")
	c.mu.Lock()
	c.timer.Stop() // so that no tick starts a reader
	reading := c.socket.reading
	c.mu.Unlock()
	if reading {
		t.Skip("the machine was so slow that a tick came first")
	}
	if err := frame.Write(agent, &ipc.Event{Kind: ipc.Lost, ID: 1, Text: "broken"}); err != nil {
		t.Fatal(err)
	}
	if err := lock.Unlock(); !errors.Is(err, ErrLost) {
		t.Errorf("got %v", err)
	}
}

// The agent would take the close to mean that the work is over.
func TestAClientThatCannotReadItsAgentDoesNotHangUpOnItsHolders(t *testing.T) {
	c, agent := dialScripted(t)
	ctx := mustLock(t, c, "2s").Context()
	_, _ = agent.Write([]byte("not a frame"))
	wantLoss(t, ctx)
	time.Sleep(50 * time.Millisecond)
	if _, err := agent.Write([]byte("x")); err != nil {
		t.Errorf("the client hung up: %v", err)
	}
}

func TestATryGivesUpOnAFrozenAgent(t *testing.T) {
	c, _ := dialScripted(t)
	if _, err := c.TryLock(t.Context(), "unanswered"); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
