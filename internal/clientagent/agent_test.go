package clientagent

import (
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/clusterkey"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is an agent, and a member whose part the test plays.
type rig struct {
	*Agent
	t          *testing.T
	clusterKey string
	guests     chan *remote.Guest
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clusterKey: clusterkey.New(), guests: make(chan *remote.Guest, 1)}
	door := must(remote.NewDoor(must(clusterkey.Parse(r.clusterKey)), func(g *remote.Guest) {
		_ = frame.Write(g.Stream, &ipc.Event{Kind: ipc.Welcome, ID: ipc.Version, Node: ipc.Node{Remote: true}})
		r.guests <- g
	}, func(string, error) {}))
	go door.Run(t.Context())
	port := must(wire.Listen(wire.Addresses{Bind: netip.MustParseAddrPort("127.0.0.1:0")}, zerolog.Nop()))
	port.Serve(nil, door.Knock)
	t.Cleanup(func() { _ = port.Shutdown() })

	dir := launch.ForTest(t, "")
	config := Config{Host: "web1", Servers: []string{port.Bind.String()}, KeyFile: dir.Path("key"), Socket: dir.Path("sock")}
	saveKey(t, config.KeyFile, r.clusterKey)
	r.Agent = must(Start(config))
	t.Cleanup(r.Close)
	return r
}

func saveKey(t *testing.T, path, key string) {
	if err := os.WriteFile(path, []byte(key), 0o600); err != nil {
		t.Fatal(err)
	}
}

// greet returns a local client's connection, and the agent's first answer.
func (r *rig) greet(hello ipc.Command, direct bool) (conn *net.UnixConn, answer ipc.Event) {
	conn = must(net.DialUnix("unix", nil, &net.UnixAddr{Name: r.config.Socket}))
	r.t.Cleanup(func() { conn.Close() })
	if direct {
		must(0, netio.WriteDirect(conn, frame.Marshal(&hello)))
	} else {
		must(conn.Write(frame.Marshal(&hello)))
	}
	must(0, frame.NewReader(conn).Read(&answer))
	return conn, answer
}

// received returns all that the member is sent on the latest connection.
func (r *rig) received() (commands []ipc.Command) {
	g := <-r.guests
	defer g.Socket.Close()
	commands = append(commands, g.Hello)
	for c := (ipc.Command{}); g.Frames.Read(&c) == nil; {
		commands = append(commands, c)
	}
	return commands
}

func TestOnlyADirectClientThatClosesIsGone(t *testing.T) {
	r := newRig(t)
	renew, detach := frame.Marshal(&ipc.Command{Op: ipc.OpRenew}), frame.Marshal(&ipc.Command{Op: ipc.OpDetach})
	for _, test := range []struct {
		name   string
		direct bool
		sent   []byte
		last   ipc.Op
	}{
		{"direct", true, renew, ipc.OpGone},
		{"cut off in a frame", true, renew[:len(renew)-1], ipc.OpGone},
		{"through a tunnel", false, renew, ipc.OpRenew},
		{"detached", true, detach, ipc.OpDetach},
		{"malformed", true, []byte{0, 0, 0, 1, 0xc1}, ipc.OpHello},
	} {
		conn, _ := r.greet(ipc.Command{ID: ipc.Version}, test.direct)
		must(conn.Write(test.sent))
		conn.Close()
		if got := r.received(); got[len(got)-1].Op != test.last {
			t.Errorf("%s: the member got %+v", test.name, got)
		}
	}
}

func TestAnAgentThatStopsSaysOfNobodyThatItIsGone(t *testing.T) {
	r := newRig(t)
	r.greet(ipc.Command{ID: ipc.Version}, true)
	r.Close()
	if got := r.received(); len(got) > 1 {
		t.Errorf("the member got %+v", got)
	}
}

func TestAClientLearnsThatItsMemberHasGone(t *testing.T) {
	r := newRig(t)
	conn, _ := r.greet(ipc.Command{ID: ipc.Version}, true)
	(<-r.guests).Socket.Close()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the local connection goes on")
	}
	if wish := r.wish(); !wish.Holding || wish.Last == "" {
		t.Errorf("the next dial has %+v", wish)
	}
}

func TestTheKernelSaysWhoAClientIs(t *testing.T) {
	r := newRig(t)
	conn, _ := r.greet(ipc.Command{ID: ipc.Version, PID: 1, Host: "other", User: "ann"}, true)
	must(0, frame.Write(conn, &ipc.Command{Op: ipc.OpAcquire, Request: ipc.Request{Name: "job", PID: 2}}))
	conn.Close()
	got := r.received()
	if hello := got[0]; hello.Host != "web1" || hello.User != local.UserName(os.Geteuid()) || hello.PID != os.Getpid() || got[1].Request.PID != 0 {
		t.Errorf("the member got %+v", got)
	}
}

func TestTheKeyIsReadForEachClient(t *testing.T) {
	r := newRig(t)
	saveKey(t, r.config.KeyFile, clusterkey.New())
	for version, want := range map[uint64]ipc.EventKind{ipc.Version1: ipc.Refused, ipc.Version2: ipc.Denied} {
		if _, e := r.greet(ipc.Command{ID: version}, true); e.Kind != want || !strings.Contains(e.Text, "another cluster") {
			t.Errorf("version %d got %+v", version, e)
		}
	}
	for _, key := range []string{r.clusterKey, "half a file"} {
		saveKey(t, r.config.KeyFile, key)
		if _, e := r.greet(ipc.Command{ID: ipc.Version1}, true); e.Kind != ipc.Welcome || e.ID != ipc.Version1 {
			t.Errorf("got %+v", e)
		}
		(<-r.guests).Socket.Close()
	}
}
