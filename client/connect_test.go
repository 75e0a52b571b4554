package client

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
)

// stage is a client agent's socket, at which the test plays each member.
type stage struct {
	*testing.T
	listener *net.UnixListener
}

// actor is the far end of one connection.
type actor struct {
	*testing.T
	conn     net.Conn
	commands *frame.Reader
}

var (
	fit   = ipc.Node{Cluster: 7, Remote: true}
	unfit = ipc.Node{Cluster: 7, Remote: true, Unfit: true}
)

func newStage(t *testing.T) (stage, *Client, actor) {
	dir, _ := os.MkdirTemp("", "client") // t.TempDir can be too long for a socket
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "sock")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	_ = listener.SetDeadline(time.Now().Add(time.Minute))
	s := stage{t, listener}
	var c *Client
	dialed := background(func() (err error) {
		c, err = Dial(t.Context(), listener.Addr().String())
		return err
	})
	first := s.welcome(fit)
	if err := <-dialed; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return s, c, first
}

func background(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

func (s stage) answer(e ipc.Event) actor {
	s.Helper()
	conn, err := s.listener.Accept()
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	a := actor{s.T, conn, frame.NewReader(conn)}
	a.await(ipc.OpHello)
	a.say(e)
	return a
}

func (s stage) welcome(node ipc.Node) actor {
	s.Helper()
	return s.answer(ipc.Event{Kind: ipc.Welcome, ID: ipc.Version, Node: node})
}

func (a actor) say(e ipc.Event) {
	a.Helper()
	if err := frame.Write(a.conn, &e); err != nil {
		a.Fatal(err)
	}
}

// await skips other commands.
func (a actor) await(op ipc.Op) (m ipc.Command) {
	a.Helper()
	for {
		if err := a.commands.Read(&m); err != nil {
			a.Fatalf("no command %d: %v", op, err)
		} else if m.Op == op {
			return m
		}
	}
}

func (a actor) grant(c *Client) (lock *Lock) {
	a.Helper()
	locked := background(func() (err error) {
		lock, err = c.Lock(a.Context(), "job")
		return err
	})
	a.say(ipc.Event{Kind: ipc.Granted, ID: a.await(ipc.OpAcquire).ID, Token: 42, Lease: leaseFor(time.Hour)})
	if err := <-locked; err != nil {
		a.Fatal(err)
	}
	return lock
}

func TestAHolderLeavesOnlyForAFitMemberAndDoesNotHangUp(t *testing.T) {
	s, c, old := newStage(t)
	lock := old.grant(c)
	ctx := lock.Context()
	old.say(ipc.Event{Kind: ipc.Standing, Node: unfit})
	if s.welcome(unfit).commands.Read(new(ipc.Command)) == nil {
		t.Fatal("the client used another unfit member")
	}

	next := s.welcome(fit)
	receipt := next.await(ipc.OpResume)
	old.await(ipc.OpDetach)
	old.say(ipc.Event{Kind: ipc.Lost, ID: receipt.ID}) // fails if the client has hung up
	next.say(ipc.Event{Kind: ipc.Granted, ID: receipt.ID, Token: 42, Lease: leaseFor(time.Hour)})
	next.await(ipc.OpMoved)
	if receipt.Receipt.Token != 42 || ctx.Err() != nil || lock.Unlock() != nil {
		t.Errorf("showed %+v, and ended with %v", receipt.Receipt, context.Cause(ctx))
	}
	next.await(ipc.OpRelease)
}

func TestAQuestionIsRepeatedAndAnOrderIsNot(t *testing.T) {
	s, c, old := newStage(t)
	broken := background(func() error {
		_, err := c.Break(t.Context(), "job")
		return err
	})
	old.await(ipc.OpSync)
	old.conn.Close()

	next := s.welcome(fit)
	next.say(ipc.Event{Kind: ipc.Result, ID: next.await(ipc.OpSync).ID})
	order := next.await(ipc.OpCall).Text
	next.conn.Close()
	if err := <-broken; !errors.As(err, new(brokenError)) {
		t.Errorf("sent %s, and got %v", order, err)
	}
}

func TestSyncIsACallForAnAgentOfVersion1(t *testing.T) {
	_, c, member := newStage(t)
	c.mu.Lock()
	c.socket.node.Version = ipc.Version1
	c.mu.Unlock()
	synced := background(func() error { return c.Sync(t.Context()) })
	call := member.await(ipc.OpCall)
	member.say(ipc.Event{Kind: ipc.Result, ID: call.ID, Text: "{}"})
	if err := <-synced; err != nil || call.Text != `{"method":"sync"}` {
		t.Errorf("sent %s, and got %v", call.Text, err)
	}
}

func TestAReleasedLockKeepsItsOwnAnswers(t *testing.T) {
	_, c, member := newStage(t)
	first := member.grant(c)
	token := first.Token()
	if err := first.Unlock(); err != nil {
		t.Fatal(err)
	}
	second := member.grant(c) // in the first one's claim
	first.SetExitStatus(7)
	if first.Token() != token || first.Deadline().After(time.Now()) || !errors.Is(first.Unlock(), ErrReleased) {
		t.Errorf("a released lock has the token %d and the deadline %v", first.Token(), first.Deadline())
	}
	if err := second.Unlock(); err != nil || member.await(ipc.OpRelease).HasExitStatus {
		t.Errorf("the next lock was disturbed: %v", err)
	}
}

func TestARefusedKeyEndsTheWaitsButNotTheLocks(t *testing.T) {
	s, c, old := newStage(t)
	ctx := old.grant(c).Context()
	waited := background(func() error {
		_, err := c.Lock(t.Context(), "other")
		return err
	})
	old.await(ipc.OpAcquire)
	old.conn.Close()
	s.answer(ipc.Event{Kind: ipc.Denied, Text: "the key has expired"})
	if err := <-waited; !errors.Is(err, ErrDenied) || ctx.Err() != nil {
		t.Errorf("the wait ended with %v, and the lock with %v", err, context.Cause(ctx))
	}
	s.welcome(fit).await(ipc.OpResume)
}

// A reader can have taken an event off its socket just before the client moves.
func TestALeaseFromAConnectionThatTheClientHasLeftDoesNotCount(t *testing.T) {
	s, c, old := newStage(t)
	lock := old.grant(c)
	lock.Context()
	c.mu.Lock()
	left := c.socket
	c.mu.Unlock()
	old.conn.Close()
	receipt := s.welcome(fit).await(ipc.OpResume)
	c.deliver(left, &ipc.Event{Kind: ipc.Granted, ID: receipt.ID, Lease: leaseFor(24 * time.Hour)})
	if time.Until(lock.Deadline()) > 2*time.Hour {
		t.Error("the old member's grant confirmed the lock")
	}
}
