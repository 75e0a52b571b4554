package lease

import (
	"reflect"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
)

const second = clock.Time(time.Second)

// leaseFrom is what a node answers to a question from that time.
func leaseFrom(asked clock.Time) ipc.Lease {
	return ipc.Lease{Renew: asked + second, Stop: asked + 4*second, Gone: asked + 5*second}
}

// waiter returns a client whose one claim, with the id 1, was asked for at time 0.
func waiter() (*Client, *Claim) {
	c, claim := New(0), &Claim{Request: ipc.Request{Name: "name"}}
	c.Connected(ipc.Node{Version: ipc.Version}, 0)
	c.Acquire(claim, 0)
	c.TakeCommands(nil)
	return c, claim
}

func holder() (*Client, *Claim) {
	c, claim := waiter()
	c.Handle(&ipc.Event{Kind: ipc.Granted, ID: 1, Token: 7, Lease: leaseFrom(0)}, 0)
	return c, claim
}

func wantCommands(t *testing.T, c *Client, want ...ipc.Command) {
	t.Helper()
	if got := c.TakeCommands(nil); len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		t.Fatalf("sent %+v, want %+v", got, want)
	}
}

func TestAHolderRenewsOnceAndInTime(t *testing.T) {
	c, claim := holder()
	if claim.State != Held || c.Wake() != second {
		t.Fatalf("state %d, waking at %d", claim.State, c.Wake())
	}
	c.Tick(second)
	c.Tick(2 * second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpRenew, Sent: second})
	c.Handle(&ipc.Event{Kind: ipc.Renewed, Lease: leaseFrom(second)}, 2*second)
	c.Handle(&ipc.Event{Kind: ipc.Renewed}, 2*second) // from a node without a lease
	if c.Deadline(claim) != 6*second {
		t.Errorf("the deadline is %d", c.Deadline(claim))
	}
}

func TestALapseIsFinalAndIsReported(t *testing.T) {
	c, claim := holder()
	c.Handle(&ipc.Event{Kind: ipc.Renewed, Lease: leaseFrom(3 * second)}, 4*second) // as after a suspend, with no tick yet
	if claim.End != ipc.Lost || c.Deadline(claim) != 5*second {
		t.Fatalf("ended with %d, and the deadline %d", claim.End, c.Deadline(claim))
	}
	c.Release(claim, ipc.Failed, 5*second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpRelease, ID: 1, Outcome: ipc.Failed, Lapsed: true})
}

func TestAGrantOnAnOldLeaseIsConfirmedFirst(t *testing.T) {
	c, claim := waiter()
	c.Handle(&ipc.Event{Kind: ipc.Granted, ID: 1, Lease: leaseFrom(0)}, 2*second)
	c.Tick(2 * second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpRenew, Sent: 2 * second})
	if claim.State != Granted {
		t.Fatal("the work began")
	}
	c.Handle(&ipc.Event{Kind: ipc.Renewed, Lease: leaseFrom(2 * second)}, 2*second)
	if claim.State != Held {
		t.Fatal("the work did not begin")
	}
}

func TestAGrantLostBeforeItWasUsedIsAskedForAgain(t *testing.T) {
	c, claim := waiter()
	c.Handle(&ipc.Event{Kind: ipc.Granted, ID: 1}, second)
	c.Handle(&ipc.Event{Kind: ipc.Lost, ID: 1}, second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpRelease, ID: 1, Outcome: ipc.Unused}, ipc.Command{Op: ipc.OpAcquire, ID: 2, Sent: second, Request: claim.Request})
	c.Handle(&ipc.Event{Kind: ipc.Renewed, Lease: leaseFrom(second)}, second)
	if claim.State != Waiting {
		t.Errorf("state %d", claim.State)
	}
}

func TestALeaseEndsWithItsConnection(t *testing.T) {
	c, held := holder()
	waiting := &Claim{Request: ipc.Request{Name: "other"}}
	c.Acquire(waiting, 0)
	c.Disconnected("gone", second)
	if held.End != ipc.Lost || c.Deadline(held) != 2*second {
		t.Fatalf("ended with %d, and the deadline %d", held.End, c.Deadline(held))
	}
	c.Connected(ipc.Node{Version: ipc.Version}, 2*second)
	wantCommands(t, c, ipc.Command{Op: ipc.OpAcquire, ID: 2, Sent: 2 * second, Request: waiting.Request})
	c.Handle(&ipc.Event{Kind: ipc.Granted, ID: 2, Lease: ipc.Lease{Renew: 3 * second}}, 2*second)
	if waiting.State == Held {
		t.Error("the old connection's lease covered a new grant")
	}
}

func TestVersionOneGetsOnlyWhatItCanRead(t *testing.T) {
	c, set := New(0), &Claim{Request: ipc.Request{Name: "a", Also: []string{"b"}}}
	c.Acquire(set, 0)
	c.Connected(ipc.Node{Version: ipc.Version1}, 0)
	wantCommands(t, c)
	if set.End != TooNew {
		t.Errorf("ended with %d", set.End)
	}
}

func TestAPlaceholderIsNotResumed(t *testing.T) {
	c, claim := New(7), &Claim{Request: ipc.Request{Name: "name", Placeholder: true}}
	c.Connected(ipc.Node{Version: ipc.Version}, 0)
	c.Acquire(claim, 0)
	c.Handle(&ipc.Event{Kind: ipc.Granted, ID: 1, Lease: leaseFrom(0)}, 0)
	c.Disconnected("gone", 0)
	c.Connected(ipc.Node{Version: ipc.Version}, 0)
	wantCommands(t, c, ipc.Command{Op: ipc.OpAttach, ID: 7, Attempt: 2})
}
