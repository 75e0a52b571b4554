package main

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

// The ways in which one host falls sick. Healing the cluster ends each.

func kill(h *host)   { h.signalAgent(syscall.SIGKILL) }
func freeze(h *host) { h.signalAgent(syscall.SIGSTOP) }
func unplug(h *host) { h.c.cut([]*host{h}, h.c.everyone()) }

func killWrappers(h *host) { h.signalWrappers(syscall.SIGKILL) }

// crash starts the agent again at once, as a service manager does.
func crash(h *host) {
	kill(h)
	h.boot()
}

func crashLoop(ctx context.Context, h *host) {
	for {
		crash(h)
		if !sleep(ctx, upTo(h.c.rand, time.Second)) {
			return
		}
	}
}

func flap(ctx context.Context, h *host) {
	for ctx.Err() == nil {
		unplug(h)
		sleep(ctx, upTo(h.c.rand, 2*time.Second))
		h.c.uncut()
		sleep(ctx, upTo(h.c.rand, 4*time.Second))
	}
}

func stutter(length time.Duration) func(context.Context, *host) {
	return func(ctx context.Context, h *host) {
		for ctx.Err() == nil {
			freeze(h)
			sleep(ctx, length)
			_ = h.agent.Signal(syscall.SIGCONT)
			sleep(ctx, upTo(h.c.rand, 3*time.Second))
		}
	}
}

func losePackets(_ context.Context, h *host) { h.drop("numgen random mod 100 < 30") }

// dropSYNs is what a full connection table does.
func dropSYNs(h *host) (cure func()) {
	h.drop("tcp flags & (syn | ack) == syn")
	return h.c.uncut
}

// dropLargePackets lets heartbeats and requests through, but no TLS handshake.
func dropLargePackets(h *host) (cure func()) {
	h.drop("meta length > 1200")
	return h.c.uncut
}

// denyDescriptors also keeps the agent from storing a vote.
func denyDescriptors(h *host) (cure func()) {
	var limit syscall.Rlimit
	h.c.must(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	setLimit := func(n uint64) { h.c.command(fmt.Sprintf("prlimit --pid %d --nofile=%d:", h.agent.Pid, n)) }
	setLimit(3)
	return func() { setLimit(limit.Cur) }
}

func cutOneLink(c *cluster, h *host) (mend func()) {
	other := c.coordinator() // whose links matter most
	if other == nil {
		other = pick(c.rand, c.without(h))
	}
	c.cut([]*host{h}, []*host{other})
	return c.uncut
}
