package node_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/testcluster"
	"github.com/ralock/ralock/node"
)

// dialKey speaks the protocol by hand to a node's port, as a user behind a client
// agent or, for "", as a client by itself.
func dialKey(t *testing.T, c *testcluster.Cluster, i int, key node.ClientKey, host, user string) rawClient {
	t.Helper()
	file := must(node.NewClientKey(c.Configs[0].KeyFile, key))
	dialer := must(remote.NewDialer([]string{c.Nodes[i].Addr()}, must(remote.ParseKey(string(file)))))
	hello := ipc.Command{Op: ipc.OpHello, ID: ipc.Version, Text: "raw", PID: 7, Host: host, User: user}
	conn := must(dialer.Dial(context.Background(), &hello, remote.Wish{}))
	t.Cleanup(func() { conn.Socket.Close() })
	return rawClient{conn.Stream, conn.Frames}
}

// order makes a call, and returns its first answer.
func (c rawClient) order(t *testing.T, call ipc.Call) ipc.Event {
	t.Helper()
	return c.ask(t, ipc.Command{Op: ipc.OpCall, ID: 99, Text: string(must(json.Marshal(call)))})
}

// leave frees a remote client's locks, so that its node need not wait out their lease.
func (c rawClient) leave() {
	_ = frame.Write(c, &ipc.Command{Op: ipc.OpGone})
}

func wantEvent(t *testing.T, e ipc.Event, kind ipc.EventKind, phrase string) {
	t.Helper()
	if e.Kind != kind || !strings.Contains(e.Text, phrase) {
		t.Errorf("want kind %d with %q, got %+v", kind, phrase, e)
	}
}

func TestAConfinedKeyIsDeniedEveryOtherName(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	ci := dialKey(t, c, 0, node.ClientKey{Name: "ci", Prefix: "ci/"}, "runner", "")
	for _, command := range []ipc.Command{
		{Op: ipc.OpAcquire, Request: ipc.Request{Name: "ci"}},
		{Op: ipc.OpAcquire, Request: ipc.Request{Name: "ci/a", Also: []string{"ci/b", "prod"}}},
		{Op: ipc.OpAcquire, Request: ipc.Request{Name: "prod", Owner: "me"}},
		{Op: ipc.OpResume, Request: ipc.Request{Name: "prod"}},
		{Op: ipc.OpExtend, Request: ipc.Request{Name: "prod", Owner: "me"}},
		{Op: ipc.OpEnd, Request: ipc.Request{Name: "prod", Owner: "me"}},
	} {
		command.ID = 1
		wantEvent(t, ci.ask(t, command), ipc.Denied, `start with "ci/"`)
	}
	for _, method := range []ipc.Method{ipc.CallLocks, ipc.CallList, ipc.CallWatch, ipc.CallHistory, ipc.CallBreak} {
		for _, call := range []ipc.Call{{Name: "prod"}, {Prefix: "prod"}, {Name: "prod", Prefix: "ci/"}} {
			call.Method = method
			wantEvent(t, ci.order(t, call), ipc.Denied, `start with "ci/"`)
		}
	}
	wantEvent(t, ci.ask(t, acquire("ci/a")), ipc.Granted, "")
	ci.leave()
}

func TestAConfinedKeySeesOnlyItsNames(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{})
	take(t, c.Nodes[1].Client, client.Request{Name: "ci/a", Also: []string{"hidden/b"}, Program: "job"})
	take(t, c.Nodes[1].Client, client.Request{Name: "c-hidden", Program: "job"})
	for _, method := range []ipc.Method{ipc.CallLocks, ipc.CallList, ipc.CallWatch, ipc.CallHistory} {
		for _, prefix := range []string{"", "c", "ci/a"} {
			ci := dialKey(t, c, 0, node.ClientKey{Name: "ci", Prefix: "ci/"}, "runner", "")
			if text := ci.order(t, ipc.Call{Method: method, Prefix: prefix}).Text; !strings.Contains(text, "ci/a") || strings.Contains(text, "hidden") {
				t.Errorf("%s of %q gives %q", method, prefix, text)
			}
		}
	}
}

func TestNoClientKeyAdministers(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	root := dialKey(t, c, 0, node.ClientKey{Name: "ci"}, "n1", "root")
	for _, method := range []ipc.Method{ipc.CallLeave, ipc.CallForceLeave, ipc.CallRecover, ipc.CallReconfigure, "restart", "not-yet-invented"} {
		wantEvent(t, root.order(t, ipc.Call{Method: method}), ipc.Denied, "member's host")
	}
	take(t, c.Nodes[0].Client, client.Request{Name: "job"})
	wantEvent(t, root.order(t, ipc.Call{Method: ipc.CallBreak, Name: "job"}), ipc.Denied, "another user")
}

func TestRemoteHoldersAreListedAndBrokenByHostAndUser(t *testing.T) {
	c := testcluster.Start(t, 2, testcluster.Options{Lease: time.Minute})
	web := node.ClientKey{Name: "web"}
	shared := ipc.Command{Op: ipc.OpAcquire, ID: 1, Request: ipc.Request{Name: "job", Shared: true}}
	for i, who := range [][2]string{{"w1", "ann"}, {"w2\x1b\t", "bob"}, {"w3", "bob"}, {"", ""}} {
		holder := dialKey(t, c, i%2, web, who[0], who[1])
		wantEvent(t, holder.ask(t, shared), ipc.Granted, "")
		defer holder.leave()
	}
	var listed []string
	for _, h := range claims(c.Nodes[0].Client, "job").Holders {
		listed = append(listed, h.User+" on "+h.Host)
	}
	slices.Sort(listed)
	if want := []string{"key:web on 127.0.0.1", "key:web/ann on w1", "key:web/bob on w2??", "key:web/bob on w3"}; !slices.Equal(listed, want) {
		t.Errorf("listed %q", listed)
	}

	for _, test := range []struct {
		key, user, host string
		want            ipc.EventKind
	}{
		{"web", "ann", "w3", ipc.Denied}, {"web", "ann", "127.0.0.1", ipc.Denied}, {"we", "", "w1", ipc.Denied}, {"db", "ann", "w1", ipc.Denied},
		{"web", "ann", "w1", ipc.Result}, {"web", "root", "w2??", ipc.Result}, {"web", "", "w3", ipc.Result},
	} {
		e := dialKey(t, c, 1, node.ClientKey{Name: test.key}, "w9", test.user).order(t, ipc.Call{Method: ipc.CallBreak, Name: "job", Host: test.host})
		wantEvent(t, e, test.want, test.host)
		if strings.Count(e.Text, `"host"`) > 1 {
			t.Errorf("breaking on %s took %s", test.host, e.Text)
		}
	}
}

func TestTheEndOfATCPConnectionIsNoRelease(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{Lease: 2 * time.Second})
	holder := dialKey(t, c, 0, node.ClientKey{Name: "ci"}, "runner", "")
	asked := time.Now() // which the request calls 0
	granted := holder.ask(t, acquire("job"))
	wantEvent(t, granted, ipc.Granted, "")
	holder.Close()
	take(t, c.Nodes[0].Client, client.Request{Name: "job"})
	if waited, lease := time.Since(asked), granted.Lease.Gone.Sub(0); waited < lease {
		t.Errorf("the next holder entered after %v, within a lease of %v", waited, lease)
	}
}

func TestAKeyThatExpiresGetsNoNewLock(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{Lease: time.Minute})
	take(t, c.Nodes[0].Client, client.Request{Name: "taken"})
	ci := dialKey(t, c, 0, node.ClientKey{Name: "ci", Valid: 3 * time.Second}, "runner", "")
	wantEvent(t, ci.ask(t, acquire("mine")), ipc.Granted, "")
	for _, name := range []string{"taken", "free"} { // the first waits until the key expires
		wantEvent(t, ci.ask(t, ipc.Command{Op: ipc.OpAcquire, ID: 2, Request: ipc.Request{Name: name}}), ipc.Denied, "expired")
	}
	wantEvent(t, ci.order(t, ipc.Call{Method: ipc.CallLocks}), ipc.Denied, "expired")
	wantEvent(t, ci.ask(t, ipc.Command{Op: ipc.OpRenew, Sent: 1}), ipc.Renewed, "")
	if waiters := claims(c.Nodes[0].Client, "taken").Waiters; len(waiters) > 0 {
		t.Errorf("it still waits: %+v", waiters)
	}
	if err := frame.Write(ci, &ipc.Command{Op: ipc.OpRelease, ID: 1}); err != nil {
		t.Fatal(err)
	}
	take(t, c.Nodes[0].Client, client.Request{Name: "mine"})
}
