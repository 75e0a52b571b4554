package remote_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/clusterkey"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/testcluster/poll"
	"github.com/ralock/ralock/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(clusterKey string, rights remote.Rights) *remote.Key {
	return must(remote.ParseKey(string(must(remote.Issue(must(clusterkey.Parse(clusterKey)), rights)))))
}

// member is a real port and door, with nothing behind them.
type member struct {
	addr   string
	door   *remote.Door
	knocks atomic.Int64
	mu     sync.Mutex
	guests []*remote.Guest
}

// newMember returns a member that is as good as frozen, until it is opened.
func newMember(t *testing.T, clusterKeys string, node ipc.Node) *member {
	m := &member{}
	m.door = must(remote.NewDoor(must(clusterkey.Parse(clusterKeys)), func(g *remote.Guest) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.guests = append(m.guests, g)
		_ = frame.Write(g.Stream, &ipc.Event{Kind: ipc.Welcome, ID: ipc.Version, Node: node})
	}, func(string, error) {}))
	port := must(wire.Listen(wire.Addresses{Bind: netip.MustParseAddrPort("127.0.0.1:0")}, zerolog.Nop()))
	port.Serve(func(s *netio.Socket) { s.Close() }, func(s *netio.Socket, hello *tls.ClientHelloInfo) {
		m.door.Knock(s, hello)
		m.knocks.Add(1)
	})
	t.Cleanup(func() {
		_ = port.Shutdown()
		for _, g := range m.admitted() {
			g.Socket.Close()
		}
	})
	m.addr = port.Bind.String()
	return m
}

func (m *member) open(t *testing.T) *member {
	go m.door.Run(t.Context())
	return m
}

func (m *member) admitted() []*remote.Guest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.guests
}

func deadAddr() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// dial returns the address that welcomed the key.
func dial(key *remote.Key, wish remote.Wish, servers ...string) (string, error) {
	return dialWith(must(remote.NewDialer(servers, key)), wish)
}

func dialWith(d *remote.Dialer, wish remote.Wish) (string, error) {
	conn, err := d.Dial(context.Background(), &ipc.Command{Op: ipc.OpHello, ID: ipc.Version}, wish)
	if err != nil {
		return "", err
	}
	conn.Socket.Close()
	return conn.Addr, nil
}

func TestAClientKeyFollowsARotation(t *testing.T) {
	before, after := clusterkey.New(), clusterkey.New()
	for _, round := range []struct {
		keys               string
		takesOld, takesNew bool
	}{{before, true, false}, {before + "\n" + after, true, true}, {after + "\n" + before, true, true}, {after, false, true}} {
		m := newMember(t, round.keys, ipc.Node{}).open(t)
		for signer, want := range map[string]bool{before: round.takesOld, after: round.takesNew} {
			_, err := dial(keyOf(signer, remote.Rights{Name: "ci"}), remote.Wish{}, m.addr)
			if want && err != nil || !want && (!errors.Is(err, remote.ErrDenied) || !strings.Contains(err.Error(), "replaced")) {
				t.Errorf("should work: %v; got %v", want, err)
			}
		}
	}
}

func TestTheDoorRefusesInWords(t *testing.T) {
	ours := clusterkey.New()
	m := newMember(t, ours, ipc.Node{}).open(t)
	for want, key := range map[string]*remote.Key{
		"expired at":      keyOf(ours, remote.Rights{Name: "ci", Expires: time.Now().Add(-time.Second)}),
		"another cluster": keyOf(clusterkey.New(), remote.Rights{Name: "ci"}),
		"did not sign":    keyOf(clusterkey.New(), remote.Rights{Name: "ci"}).TrustingLike(keyOf(ours, remote.Rights{Name: "ci"})),
	} {
		// Members that are away must not hide the refusal.
		if _, err := dial(key, remote.Wish{}, m.addr, deadAddr()); !errors.Is(err, remote.ErrDenied) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if len(m.admitted()) > 0 {
		t.Error("a refused client was admitted")
	}
}

func TestAClientKeyCannotServe(t *testing.T) {
	ours := clusterkey.New()
	listener := must(tls.Listen("tcp", "127.0.0.1:0", keyOf(ours, remote.Rights{Name: "other"}).AsServer()))
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = frame.Write(conn, &ipc.Event{Kind: ipc.Welcome, ID: ipc.Version})
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	if _, err := dial(keyOf(ours, remote.Rights{Name: "ci"}), remote.Wish{}, listener.Addr().String()); !errors.Is(err, remote.ErrDenied) {
		t.Error(err)
	}
}

func TestAClientKeyMakesNoLink(t *testing.T) {
	ours := clusterkey.New()
	mesh := must(wire.NewMesh(wire.Identity{ID: 1, Cluster: 1}, must(wire.ParseKeyring(ours)), nil, zerolog.Nop()))
	defer mesh.Close()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() { mesh.Accept(netio.NewSocket(must(listener.Accept()))) }()

	config := keyOf(ours, remote.Rights{Name: "ci"}).AsServer()
	config.NextProtos, config.InsecureSkipVerify = nil, true
	conn := must(tls.Dial("tcp", listener.Addr().String(), config))
	defer conn.Close()
	if n, err := conn.Read(make([]byte, 1)); n > 0 || !strings.Contains(err.Error(), "bad certificate") {
		t.Errorf("read %d bytes: %v", n, err)
	}
}

func TestADialFindsTheBestMember(t *testing.T) {
	ours := clusterkey.New()
	key := must(remote.ParseKey(ours))
	fit := newMember(t, ours, ipc.Node{Cluster: 1}).open(t).addr
	unfit := newMember(t, ours, ipc.Node{Cluster: 1, Unfit: true}).open(t).addr
	twin := newMember(t, ours, ipc.Node{Cluster: 2}).open(t).addr
	stranger := newMember(t, clusterkey.New(), ipc.Node{}).open(t).addr
	frozen, dead := newMember(t, ours, ipc.Node{}).addr, deadAddr()
	for _, test := range []struct {
		servers       []string
		wish          remote.Wish
		want, failure string
	}{
		{[]string{fit, unfit, twin, stranger, frozen, dead}, remote.Wish{Last: fit, Cluster: 1}, fit, ""},
		{[]string{unfit, stranger, dead}, remote.Wish{}, unfit, ""},
		{[]string{unfit, frozen}, remote.Wish{Last: frozen}, unfit, ""},
		{[]string{unfit, dead}, remote.Wish{FitOnly: true}, "", "cannot grant locks"},
		{[]string{twin}, remote.Wish{Cluster: 1}, "", "same key"},
		{[]string{dead}, remote.Wish{}, "", dead + ": connection refused"},
	} {
		addr, err := dial(key, test.wish, test.servers...)
		if addr != test.want || errors.Is(err, remote.ErrDenied) || !strings.Contains(fmt.Sprint(err), test.failure) {
			t.Errorf("want %q, got %q, %v", test.want, addr, err)
		}
	}
}

func TestDialsSpreadAndResolveAfresh(t *testing.T) {
	ours := clusterkey.New()
	a, b := newMember(t, ours, ipc.Node{}).open(t), newMember(t, ours, ipc.Node{}).open(t)
	d := must(remote.NewDialer([]string{strings.Replace(a.addr, "127.0.0.1", "a", 1) + ", " + b.addr}, must(remote.ParseKey(ours))))
	var known atomic.Bool
	d.LookUpWith(func(_ context.Context, host string) ([]string, error) {
		if host == "a" && !known.Load() {
			return nil, errors.New("no such host")
		}
		return []string{"127.0.0.1"}, nil
	})
	if addr := must(dialWith(d, remote.Wish{Last: b.addr})); addr != b.addr {
		t.Fatal(addr)
	}
	known.Store(true)
	seen := map[string]bool{}
	poll.Eventually(t, "both members are chosen", func() bool {
		seen[must(dialWith(d, remote.Wish{}))] = true
		return len(seen) == 2
	})
}

func TestDialsOutlastDNS(t *testing.T) {
	ours := clusterkey.New()
	key := must(remote.ParseKey(ours))
	answer := func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }
	fail := func(context.Context, string) ([]string, error) { return nil, &net.DNSError{IsTemporary: true} }
	hang := func(context.Context, string) ([]string, error) {
		<-t.Context().Done()
		return nil, t.Context().Err()
	}
	disown := func(context.Context, string) ([]string, error) { return nil, &net.DNSError{IsNotFound: true} }

	m := newMember(t, ours, ipc.Node{}).open(t)
	d := must(remote.NewDialer([]string{strings.Replace(m.addr, "127.0.0.1", "locks", 1)}, key))
	for _, step := range []struct {
		what   string
		lookup func(context.Context, string) ([]string, error)
		key    *remote.Key
		want   string
	}{
		{"fails before its first answer", fail, key, ""},
		{"answers", answer, key, m.addr},
		{"fails", fail, key, m.addr},
		{"hangs", hang, key, m.addr},
		{"fails, and a stranger has the address", fail, must(remote.ParseKey(clusterkey.New())), ""},
		{"says that the name is gone", disown, key, ""},
		{"fails after that", fail, key, ""},
	} {
		d = d.WithKey(step.key)
		d.LookUpWith(step.lookup)
		if addr, err := dialWith(d, remote.Wish{}); addr != step.want || errors.Is(err, remote.ErrDenied) {
			t.Errorf("when DNS %s: want %q, got %q, %v", step.what, step.want, addr, err)
		}
	}
}

func TestHoldersGoFirst(t *testing.T) {
	const each = 20
	ours := clusterkey.New()
	m := newMember(t, ours, ipc.Node{})
	var dials sync.WaitGroup
	for i, name := range []string{"idle", "holder"} {
		key := keyOf(ours, remote.Rights{Name: name})
		for range each {
			dials.Go(func() { _, _ = dial(key, remote.Wish{Holding: name == "holder"}, m.addr) })
		}
		poll.Eventually(t, "they queue", func() bool { return m.knocks.Load() >= int64((i+1)*each) })
	}
	m.open(t)
	dials.Wait()
	if guests := m.admitted(); len(guests) != 2*each || guests[0].Rights.Name != "holder" {
		t.Errorf("admitted %d, the first of them %v", len(guests), guests[0].Rights)
	}
}

func TestIdleStrangersKeepNobodyOut(t *testing.T) {
	ours := clusterkey.New()
	m := newMember(t, ours, ipc.Node{}).open(t)
	for _, start := range []string{"", "\x16", "\x16\x03\x01\x20\x00\x01"} {
		for range 300 {
			conn := must(net.Dial("tcp", m.addr))
			defer conn.Close()
			must(conn.Write([]byte(start)))
		}
	}
	must(dial(must(remote.ParseKey(ours)), remote.Wish{}, m.addr))
}

func TestABadListOfServersIsExplained(t *testing.T) {
	for _, list := range []string{"", " , ", "a:0", "a:b", "a:70000", "10.0.0", "https://a", ":7946", "/run/ralock.sock", strings.Repeat("a,", 257)} {
		if _, err := remote.NewDialer([]string{list}, nil); err == nil {
			t.Errorf("took %q", list)
		}
	}
	must(remote.NewDialer([]string{"a, b:1,", "10.0.0.1", "::1 [::1] [fe80::1%eth0]:1\r\n"}, nil))
}

func TestDialsThatHangHoldUpNoOthers(t *testing.T) {
	ours := clusterkey.New()
	key, frozen := must(remote.ParseKey(ours)), newMember(t, ours, ipc.Node{})
	const many = 100 // more than there are turns
	var dials sync.WaitGroup
	for range many {
		dials.Go(func() {
			_, _ = dial(key, remote.Wish{}, frozen.addr)
		})
	}
	poll.Eventually(t, "all have their turn", func() bool { return frozen.knocks.Load() >= many })
	frozen.open(t)
	dials.Wait()
	if admitted := len(frozen.admitted()); admitted != many {
		t.Errorf("%d of %d were admitted", admitted, many)
	}
}
