package node_test

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/testcluster"
	"github.com/ralock/ralock/node"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

func TestARollingRestartLeavesAHolderAlone(t *testing.T) {
	everyWay(t, func(t *testing.T, c *testcluster.Cluster, clients []*client.Client) {
		holder := take(t, clients[0], client.Request{Name: "job"})
		for _, i := range []int{1, 2} {
			c.Restart(i)
			c.Await(3)
			_, err := c.Nodes[i].TryLock(ctx, "job")
			wantError(t, err, client.ErrBusy)
		}
		if err := holder.Unlock(); err != nil {
			t.Error(err)
		}
	})
}

func TestAWaiterOutlastsItsAgent(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	holder := take(t, c.Nodes[0].Client, client.Request{Name: "job"})
	waiter := queue(t, c.Dial(1), client.Request{Name: "job"})
	c.Restart(1)
	_ = holder.Unlock()
	if lock := <-waiter; lock == nil || lock.Token() <= holder.Token() || lock.Unlock() != nil {
		t.Errorf("the waiter got %+v", lock)
	}
}

func TestStoppingRevokesHoldersAfterTheDrain(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	holder := take(t, c.Dial(0), client.Request{Name: "job"})
	next := queue(t, c.Nodes[1].Client, client.Request{Name: "job"})
	go c.Nodes[0].Close()
	<-holder.Context().Done()
	wantError(t, holder.Unlock(), client.ErrLost)
	_ = (<-next).Unlock()
	<-c.Nodes[0].Done()
	c.Await(2)
	_, err := c.Nodes[0].Lock(ctx, "job")
	wantError(t, err, client.ErrClosed)
}

func TestWithoutAMajorityLocksAreLostAndUnavailable(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: 2 * time.Second})
	clients := []*client.Client{c.Nodes[0].Client, c.Dial(0)}
	holders := []*client.Lock{take(t, clients[0], client.Request{Name: "a"}), take(t, clients[1], client.Request{Name: "b"})}
	_ = c.Nodes[1].Close()
	for i, holder := range holders {
		<-holder.Context().Done()
		wantError(t, holder.Unlock(), client.ErrLost)
		short, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		_, err := clients[i].Lock(short, "free")
		cancel()
		wantError(t, err, client.ErrUnavailable, context.DeadlineExceeded)
	}
	if s := must(clients[1].Status(ctx)); s.Ready || len(s.WaitingFor) != 1 || s.WaitingFor[0] != "n2" {
		t.Errorf("status is %+v", s)
	}
	_, err := clients[1].TryLock(ctx, "free")
	wantError(t, err, client.ErrUnavailable)

	c.Restart(1)
	if lock := take(t, clients[1], client.Request{Name: "a"}); lock.Token() <= holders[0].Token() {
		t.Error("the token did not rise")
	}
}

func TestADeletedKeyFileLeadsToTheStoredCopy(t *testing.T) {
	dir := t.TempDir()
	stored := must(node.Init(node.Founding{DataDir: dir})).KeyFile
	_, err := node.Start(node.Config{DataDir: dir, Bind: "127.0.0.1:0", KeyFile: filepath.Join(dir, "deleted.key")})
	if err == nil || !strings.Contains(hint.Text(err), stored) {
		t.Errorf("the error does not lead to %s: %v", stored, err)
	}
}

func TestANewcomersWrongKeyDoesNotStopTheFounder(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	spare := must(net.Listen("tcp", "127.0.0.1:0"))
	defer spare.Close()
	newcomer := c.NextConfig()
	newcomer.KeyFile = filepath.Join(t.TempDir(), "wrong.key")
	if err := os.WriteFile(newcomer.KeyFile, []byte(node.NewKey()), 0o600); err != nil {
		t.Fatal(err)
	}
	// It never reaches the founder, so it stays up for the founder to find.
	newcomer.Join = []string{spare.Addr().String()}
	first := must(node.Start(newcomer))
	newcomer.Bind = first.Addr()
	_ = first.Close()

	warned := make(chan struct{}, 100)
	c.Configs[0].Join = []string{newcomer.Bind}
	c.Configs[0].Logger = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if strings.Contains(message, "sponsor") {
			warned <- struct{}{}
		}
	}))
	c.Restart(0)
	holder := take(t, c.Nodes[0].Client, client.Request{Name: "job"})
	defer must(node.Start(newcomer)).Close()
	select {
	case <-warned:
	case <-c.Nodes[0].Done():
	}
	if err := holder.Unlock(); err != nil {
		t.Error(err, c.Nodes[0].Err())
	}
}

func TestANodeOnLoopbackDoesNotJoinAnotherHost(t *testing.T) {
	config := testcluster.Start(t, 1, testcluster.Options{}).NextConfig()
	config.Join = []string{"192.0.2.1"} // refused before it is dialed
	n := must(node.Start(config))
	defer n.Close()
	if err := n.WaitReady(ctx); err == nil || !strings.Contains(err.Error(), "loopback address") {
		t.Errorf("got %v", err)
	}
}

func TestAnEmbeddedNodeLeaves(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{})
	if err := c.Nodes[0].Leave(ctx, time.Minute); err != nil {
		t.Fatal(err)
	}
	<-c.Nodes[0].Done()
	if _, err := os.Stat(filepath.Join(c.Configs[0].DataDir, "state.json")); !os.IsNotExist(err) {
		t.Errorf("its state remains: %v", err)
	}
	take(t, c.Nodes[1].Client, client.Request{Name: "job"})
	if err := c.Nodes[1].Leave(ctx, 0); err == nil {
		t.Error("the last member left")
	}
}

// As in a package's init, or a program with a main thread for its windows.
func TestANodeStartsAndStopsOnALockedThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := testcluster.Start(t, 2, testcluster.Options{})
	for i := range 4 {
		_ = take(t, c.Nodes[i%2].Client, client.Request{Name: "job"}).Unlock()
		c.Restart(i % 2)
		c.Await(2)
	}
}
