package node_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/testcluster"
)

// rawClient speaks the socket protocol by hand.
type rawClient struct {
	net.Conn
	frames *frame.Reader
}

func dialRaw(t *testing.T, socket string, version uint64) (rawClient, ipc.Event) {
	conn := must(net.Dial("unix", socket))
	t.Cleanup(func() { conn.Close() })
	c := rawClient{conn, frame.NewReader(conn)}
	return c, c.ask(t, ipc.Command{Op: ipc.OpHello, ID: version, Text: "raw\x1b[2J"})
}

func (c rawClient) ask(t *testing.T, command ipc.Command) (e ipc.Event) {
	t.Helper()
	if err := frame.Write(c, &command); err != nil {
		t.Fatal(err)
	}
	if err := c.frames.Read(&e); err != nil {
		t.Fatal(err)
	}
	return e
}

func acquire(name string) ipc.Command {
	return ipc.Command{Op: ipc.OpAcquire, ID: 1, Request: ipc.Request{Name: name}}
}

func TestAClientThatDisconnectsFreesItsLocksAndItsPlace(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: 3 * time.Second})
	holder, _ := dialRaw(t, c.Sockets[0], ipc.Version)
	if e := holder.ask(t, acquire("job")); e.Kind != ipc.Granted {
		t.Fatalf("got %+v", e)
	}
	if program := claims(c.Nodes[1].Client, "job").Holders[0].Command; program != "raw?[2J" {
		t.Errorf("the holder is listed as %q", program)
	}
	waiter := c.Dial(1)
	gaveUp := queue(t, waiter, client.Request{Name: "job"})
	waiter.Close()
	holder.Close()
	if <-gaveUp != nil {
		t.Error("a closed client got the lock")
	}
	take(t, c.Nodes[1].Client, client.Request{Name: "job"})
}

func TestReleasesSentBeforeACloseAllCount(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	raw, _ := dialRaw(t, c.Sockets[0], ipc.Version)
	rollout := acquire("rollout")
	rollout.Request.HoldOnFailure = true
	raw.ask(t, rollout)
	// The agent's answers to the renewals fail, long before it has read the release.
	_ = raw.Conn.(*net.UnixConn).CloseRead()
	renewals := bytes.Repeat(frame.Marshal(&ipc.Command{Op: ipc.OpRenew}), 20_000)
	_, _ = raw.Write(append(renewals, frame.Marshal(&ipc.Command{Op: ipc.OpRelease, ID: 1})...))
	raw.Close()
	take(t, c.Nodes[0].Client, client.Request{Name: "rollout"})
}

func TestADroppedClientKeepsItsLocksForItsLease(t *testing.T) {
	for name, misbehave := range map[string]func(rawClient){
		"stray bytes": func(c rawClient) { _, _ = c.Write([]byte("GET / HTTP/1.1\r\n\r\n")) },
		"never reads": func(c rawClient) {
			// Each is answered with an error that quotes the name.
			refused := acquire(strings.Repeat("\x01", ipc.MaxName))
			for i := 0; i < 100_000 && frame.Write(c, &refused) == nil; i++ {
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := testcluster.Start(t, 1, testcluster.Options{Lease: 2 * time.Second})
			raw, _ := dialRaw(t, c.Sockets[0], ipc.Version)
			asked := time.Now()
			lease := raw.ask(t, acquire("job")).Lease
			misbehave(raw)
			if take(t, c.Dial(0), client.Request{Name: "job"}); time.Since(asked) < lease.Gone.Sub(0) {
				t.Error("the lock was freed while its holder could still be working")
			}
		})
	}
}

func TestAnotherVersionIsRefusedClearly(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	if _, e := dialRaw(t, c.Sockets[0], 99); e.Kind != ipc.Refused || !strings.Contains(e.Text, "version 99") {
		t.Errorf("got %+v", e)
	}
}

func TestStrangersOnThePortChangeNothing(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{})
	holder := take(t, c.Nodes[0].Client, client.Request{Name: "job"})
	epoch := must(c.Nodes[0].Status(ctx)).Epoch
	noise := rand.NewChaCha8([32]byte{})
	for i := range 600 {
		conn := must(net.Dial([]string{"tcp", "tcp", "tcp", "udp"}[i%4], c.Nodes[0].Addr()))
		defer conn.Close()
		if i%4 == 1 {
			_, _ = conn.Write([]byte{0x16})
		}
		if i%4 != 0 { // the rest stay silent
			_, _ = io.CopyN(conn, noise, 500)
		}
	}
	if s := must(c.Nodes[0].Status(ctx)); s.Epoch != epoch || s.Members != 2 {
		t.Errorf("status is %+v", s)
	}
	c.Add()
	c.Await(3)
	if err := holder.Unlock(); err != nil {
		t.Error(err)
	}
}

const python = "/usr/bin/python3"

func TestTheExampleResourceTurnsAwayAnOldToken(t *testing.T) {
	if exec.Command(python, "-c", "import sqlite3").Run() != nil {
		t.Skip("needs Python")
	}
	n, database := testcluster.Start(t, 1, testcluster.Options{}).Nodes[0], filepath.Join(t.TempDir(), "db")
	write := func(lock *client.Lock) bool {
		return exec.Command(python, "../docs/examples/fenced.py", database, fmt.Sprint(lock.Token()), "value").Run() == nil
	}
	old := take(t, n.Client, client.Request{Name: "setting"})
	first := write(old)
	_ = old.Unlock()
	if current := take(t, n.Client, client.Request{Name: "setting"}); !first || !write(current) || !write(current) || write(old) {
		t.Error("want every write stored but the old holder's last")
	}
}
