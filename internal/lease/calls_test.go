package lease

import (
	"testing"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

func TestARemoteNodeIsWatchedOnlyWhileAnAnswerIsAwaited(t *testing.T) {
	c := New(0)
	c.Connected(ipc.Node{Version: ipc.Version, Remote: true}, 0)
	if c.Wake() != clock.Never {
		t.Fatalf("an idle client wakes at %d", c.Wake())
	}
	c.SetCalls(true, second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpRenew, Sent: second})
	c.Tick(c.Wake())
	if !c.Restless() {
		t.Error("the client stays with a silent node")
	}
}

func TestAWaitThatHasRunOutEndsOnTheNextConnectionToo(t *testing.T) {
	c, claim := waiter()
	c.Expire(claim)
	c.Disconnected("gone", second)
	c.Connected(ipc.Node{Version: ipc.Version}, second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpAcquire, ID: 1, Sent: second, Request: claim.Request}, ipc.Command{Op: ipc.OpExpire, ID: 1})
}
