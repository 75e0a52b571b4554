package main

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
)

// hoard has a client of its own hold many names on h, until it is closed.
// They are too many for the history, and nobody else asks for them.
func (h *host) hoard(count int) (owner *client.Client, lost func() int) {
	const takers = 50
	c := h.c
	ctx, cancel := context.WithTimeout(c.ctx, c.patience())
	defer cancel()
	owner, err := client.Dial(ctx, h.socket())
	c.must(err)
	context.AfterFunc(c.ctx, func() { owner.Close() })
	locks := make([]*client.Lock, count)
	var taking sync.WaitGroup
	for first := range takers {
		taking.Go(func() {
			for i := first; i < count; i += takers {
				lock, err := owner.Lock(ctx, unique("hoarded"))
				c.must(err)
				locks[i] = lock
			}
		})
	}
	taking.Wait()
	if ctx.Err() != nil {
		c.fatalf("%s could not take %d names", h, count)
	}
	return owner, func() (lost int) {
		for _, lock := range locks {
			if lock == nil || lock.Context().Err() != nil {
				lost++
			}
		}
		return lost
	}
}

// loaded has the victim hold 10,000 names, and take new ones flat out.
func loaded(suffer func(*cluster, *host) observation) func(*cluster, *host) observation {
	return func(c *cluster, h *host) observation {
		c.eventually("the last victim's lease to end", func(context.Context) bool { return len(h.status().Suspended) == 0 })
		owner, _ := h.hoard(10_000)
		var takers sync.WaitGroup
		defer takers.Wait()
		defer owner.Close()
		for range 4 {
			takers.Go(func() {
				for {
					lock, err := owner.Lock(c.ctx, unique("passing"))
					if err != nil {
						return
					}
					_ = lock.Unlock()
				}
			})
		}
		time.Sleep(300 * time.Millisecond)
		return suffer(c, h)
	}
}

// restartBesideManyLocks stops and starts a peer, and then kills and starts it, while
// h holds 100,000 names. Each view makes h start the algorithm over.
func restartBesideManyLocks(c *cluster, h *host) observation {
	peer := pick(c.rand, c.without(h, c.coordinator()))
	owner, lost := h.hoard(100_000)
	defer owner.Close()
	before := h.suspensions()
	seen := c.watch(c.without(peer), closely, func() {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			peer.signalAgent(signal)
			peer.awaitExit()
			time.Sleep(time.Second)
			peer.boot()
			c.settle()
			time.Sleep(time.Second)
		}
	})
	if count := h.suspensions() - before; count > 0 {
		c.missf("%s was suspended %d times", h, count)
	}
	if count := lost(); count > 0 {
		c.missf("%s lost %d locks", h, count)
	}
	return seen
}
