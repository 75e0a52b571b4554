package main

import (
	"context"
	"sync"
	"time"

	"github.com/ralock/ralock/client"
)

const (
	// downAfter is the wait beyond which a host counts as down, for all of that wait.
	downAfter = 250 * time.Millisecond

	// The pauses between a watched host's locks.
	closely = 2 * time.Millisecond
	lightly = 20 * time.Millisecond
)

// An observation is how the worst off of some hosts fared.
type observation struct {
	longestWait  time.Duration
	down         float64 // share of the time
	views        int
	viewsAMinute float64

	peerWait time.Duration // of a restarted peer, for its first lock
	stakes   []stake       // to lift once the cluster is well
}

func (o observation) worse(p observation) observation {
	return observation{
		longestWait: max(o.longestWait, p.longestWait), down: max(o.down, p.down), peerWait: max(o.peerWait, p.peerWait),
		views: max(o.views, p.views), viewsAMinute: max(o.viewsAMinute, p.viewsAMinute),
	}
}

// watch has hosts lock new names, each of which needs the cluster's answer, from
// before during is called until it has returned and their last waits have ended.
func (c *cluster) watch(hosts []*host, pause time.Duration, during func()) (worst observation) {
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	longest, down := make([]time.Duration, len(hosts)), make([]time.Duration, len(hosts))
	var probers sync.WaitGroup
	for i, h := range hosts {
		probers.Go(func() {
			for sleep(ctx, pause) {
				wait := h.probe()
				longest[i] = max(longest[i], wait)
				if wait > downAfter {
					down[i] += wait
					c.notef("%s waited %v", h, wait)
				}
			}
		})
	}
	time.Sleep(100 * time.Millisecond)
	began, epoch := now(), hosts[0].status().Epoch
	c.notef("watching %v", hosts)
	during()
	stop()
	probers.Wait()

	length := now() - began
	worst.views = int(hosts[0].status().Epoch - epoch)
	worst.viewsAMinute = float64(worst.views) / length.Minutes()
	for i := range hosts {
		worst = worst.worse(observation{longestWait: longest[i], down: float64(down[i]) / float64(length)})
	}
	return worst
}

// probe returns how long it takes to lock a new name.
func (h *host) probe() time.Duration {
	began := now()
	return h.take(goClient, client.Request{Name: unique("probe")}, 0).entry().Start - began
}

func (h *host) status() client.Status {
	ctx, cancel := context.WithTimeout(h.c.ctx, h.c.patience())
	defer cancel()
	status, err := h.client.Status(ctx)
	h.c.must(err)
	return status
}
