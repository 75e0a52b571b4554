package node_test

import (
	"cmp"
	"encoding/json"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/testcluster"
)

// tunnel carries one connection to a socket, as ssh -L does, until it is cut.
func tunnel(t *testing.T, socket string) (entrance string, cut func()) {
	entrance = socket + ".tunnel"
	listener := must(net.Listen("unix", entrance))
	far := must(net.Dial("unix", socket))
	go func() {
		near, err := listener.Accept()
		listener.Close()
		if err == nil {
			go io.Copy(far, near)
			_, _ = io.Copy(near, far)
			near.Close()
		}
	}()
	t.Cleanup(func() { far.Close() })
	return entrance, func() { far.Close() }
}

func TestALockOutlastsItsLeaseWhenATunnelBreaks(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{Lease: 3 * time.Second})
	entrance, cut := tunnel(t, c.Sockets[0])
	remote := must(client.Dial(ctx, entrance))
	defer remote.Close()
	holder := take(t, remote, client.Request{Name: "job"})
	take(t, remote, client.Request{Name: "rollout", HoldOnFailure: true})
	cut()
	<-holder.Context().Done()
	take(t, c.Nodes[0].Client, client.Request{Name: "job"})
	if time.Now().Before(holder.Deadline()) {
		t.Error("the next holder entered while the last was cleaning up")
	}
	testcluster.Eventually(t, "the hold", func() bool { return claims(c.Nodes[0].Client, "rollout").Holders[0].Kept == "hold-on-failure" })
}

// In these tests the lease is longer than their patience.
var longLease = testcluster.Options{Lease: 5 * time.Minute}

func TestCloseSendsItsReleasesThroughATunnel(t *testing.T) {
	c := testcluster.Start(t, 1, longLease)
	entrance, _ := tunnel(t, c.Sockets[0])
	remote := must(client.Dial(ctx, entrance))
	take(t, remote, client.Request{Name: "job"})
	remote.Close()
	take(t, c.Nodes[0].Client, client.Request{Name: "job"})
}

func TestADirectConnectionsEndFreesItsLocksAtOnce(t *testing.T) {
	c := testcluster.Start(t, 1, longLease)
	conn := must(net.DialUnix("unix", nil, &net.UnixAddr{Name: c.Sockets[0]}))
	raw := rawClient{conn, frame.NewReader(conn)}
	var welcome ipc.Event
	if err := cmp.Or(netio.WriteDirect(conn, frame.Marshal(&ipc.Command{Op: ipc.OpHello, ID: ipc.Version1})), raw.frames.Read(&welcome)); err != nil {
		t.Fatal(err)
	}
	if e := raw.ask(t, ipc.Command{Op: ipc.OpAcquire, ID: 1, Request: ipc.Request{Name: "job", Limit: 1}}); e.Kind != ipc.Granted || e.HasSlot {
		t.Fatalf("a client of version 1 got %+v", e)
	}
	conn.Close()
	take(t, c.Nodes[0].Client, client.Request{Name: "job"})
}

// losses counts them, as a node's observer.
type losses struct{ atomic.Int32 }

func (l *losses) Granted(time.Duration)  {}
func (l *losses) Released(time.Duration) {}
func (l *losses) Lost()                  { l.Add(1) }
func (l *losses) ViewInstalled()         {}

// A holder stops before its node's lease ends, so only it knows why.
func TestALockLostToAPartitionIsCountedAndLoggedOnce(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: 3 * time.Second})
	var counted losses
	outcomes := make(chan string, 10)
	c.Configs[0].Observer = &counted
	c.Configs[0].Logger = zerolog.New(lineWriter(func(line []byte) {
		var fields struct{ Outcome string }
		if json.Unmarshal(line, &fields) == nil && fields.Outcome != "" {
			outcomes <- fields.Outcome
		}
	}))
	c.Restart(0)
	c.Await(2)
	holder := take(t, c.Dial(0), client.Request{Name: "job", Program: "job"})
	_ = c.Nodes[1].Close()
	<-holder.Context().Done()
	wantError(t, holder.Finish(client.Failed), client.ErrLost)
	if outcome := <-outcomes; outcome != "lost" {
		t.Errorf("logged as %s", outcome)
	}
	testcluster.Eventually(t, "the lease's end", func() bool { return must(c.Nodes[0].Status(ctx)).LeaseLeft == 0 })
	if counted.Load() != 1 {
		t.Errorf("counted %d times", counted.Load())
	}
}

type lineWriter func([]byte)

func (w lineWriter) Write(line []byte) (int, error) {
	w(line)
	return len(line), nil
}
