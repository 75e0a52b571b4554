package main

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
)

// Durable holds count in the history from their confirmation until their release is first
// asked for, whatever becomes of their host. A call with no answer may have taken effect.

// durableMix has names of its own, since the rest of the load breaks locks at random.
var durableMix = []client.Request{
	{Name: "durable-mutex"},
	{Name: "durable-mutex", Try: true},
	{Name: "durable-mutex", Shared: true},
	{Name: "durable-pool", Limit: 2},
	{Name: "durable-pool", Limit: 2, Try: true},
	{Name: "durable-pool", Also: []string{"durable-mutex"}},
}

// A fate is how an owner has finished with its hold.
type fate int

const (
	released    fate = iota + 1 // it was confirmed, and so was its release
	unconfirmed                 // it may yet appear
)

// startDurableLoad has every host take durable holds, ordinary locks of the same names,
// and periods.
func (c *cluster) startDurableLoad() {
	for _, h := range c.everyone() {
		c.repeat(2*time.Second, func(r *rand.Rand) { <-h.take(ownedHold, pick(r, durableMix), upTo(r, 4*work)).done })
		c.repeat(500*time.Millisecond, func(r *rand.Rand) { <-h.take(goClient, pick(r, durableMix), upTo(r, work)).done })
		c.repeat(2*period, func(r *rand.Rand) {
			<-h.take(periodicJob, client.Request{Name: "periodic", Try: r.IntN(2) == 0}, upTo(r, work)).done
		})
	}
	c.repeat(c.lease, func(r *rand.Rand) { pick(r, c.hosts).sweep() })
}

// ask runs a command that faults may kill, until ctx ends. The status is -1 if there is none.
func (h *host) ask(ctx context.Context, args ...string) (status int, output []byte) {
	var stdout bytes.Buffer
	cmd := h.ralock(args...)
	cmd.Stdout = &stdout
	if h.startWrapper(cmd) != nil {
		return -1, nil
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	_ = h.waitWrapper(cmd)
	status = cmd.ProcessState.ExitCode()
	if status == exitUsage || status == exitDenied {
		h.c.failf("%s: ralock %v: %v", h, args, cmd.ProcessState)
	}
	return status, stdout.Bytes()
}

// workAsOwner holds with `ralock acquire`.
func (w *holder) workAsOwner(ctx context.Context) error {
	h, c, name, owner := w.host, w.host.c, w.request.Name, unique("owner")
	status, output := h.ask(ctx, slices.Concat([]string{"acquire", "--json", "--owner", owner}, w.requestArgs())...)
	if status != 0 {
		c.fates.Store(owner, unconfirmed)
		return errNotHeld
	}
	var hold struct {
		Token uint64
		Slot  int
	}
	c.must(json.Unmarshal(output, &hold))
	w.work(ctx, hold.Token, hold.Slot, never, nil)

	if status, _ := h.ask(c.ctx, "renew", "--owner", owner, name); status == exitLost {
		c.failf("UNSAFE: %s's hold on %s is gone, and nobody has released it", owner, name)
	}
	for c.ctx.Err() == nil {
		if status, _ := h.ask(c.ctx, "release", "--owner", owner, name); status == 0 {
			c.fates.Store(owner, released)
			h.expectReleased(name, owner)
			break
		}
		sleep(c.ctx, 200*time.Millisecond)
	}
	return nil
}

func never() bool { return false }

func (h *host) expectReleased(name, owner string) {
	if status, _ := h.ask(h.c.ctx, "renew", "--owner", owner, name); status == 0 {
		h.c.failf("UNSAFE: %s holds %s again, after its release", owner, name)
	}
}

// sweep releases the holds that were never confirmed, and looks for released ones.
func (h *host) sweep() {
	var listing struct {
		Locks []struct {
			Name    string
			Holders []struct{ Owner string }
		}
	}
	_, output := h.ask(h.c.ctx, "locks", "--json")
	_ = json.Unmarshal(output, &listing) // in a fault there may be none
	for _, lock := range listing.Locks {
		for _, holder := range lock.Holders {
			switch ended, _ := h.c.fates.Load(holder.Owner); ended {
			case unconfirmed:
				h.ask(h.c.ctx, "release", "--owner", holder.Owner, lock.Name)
			case released: // a listing can be out of date, and a renewal cannot
				h.expectReleased(lock.Name, holder.Owner)
			}
		}
	}
}

// breakFailure frees the lock of a job that has failed under --hold-on-failure.
func (c *cluster) breakFailure(name string) {
	c.eventually("a break of "+name, func(ctx context.Context) bool {
		_, err := c.hosts[0].client.Break(ctx, name)
		return err == nil || c.ctx.Err() != nil
	})
}
