package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ralock/ralock/client"
)

var mix = []client.Request{
	{Name: "mutex"},
	{Name: "mutex", Try: true},
	{Name: "table"},
	{Name: "table", Shared: true},
	{Name: "table", Shared: true},
	{Name: "table", Shared: true, Try: true},
	{Name: "pool"},
	{Name: "pool", Limit: 2},
	{Name: "pool", Limit: 2},
	{Name: "pool", Limit: 2, Try: true},
	{Name: "mutex", Also: []string{"table"}},
	{Name: "pool", Also: []string{"table", "mutex"}, Try: true},
	{Name: "table", Also: []string{"mutex"}, Shared: true},
}

// work is about the longest that a holder of the load stays in.
const work = 80 * time.Millisecond

// repeat calls do, after pauses of up to so long, until the test ends.
func (c *cluster) repeat(pause time.Duration, do func(*rand.Rand)) {
	r := rand.New(rand.NewPCG(c.rand.Uint64(), 0))
	c.workers.Go(func() {
		for sleep(c.ctx, upTo(r, pause)) {
			do(r)
		}
	})
}

// startLoad keeps every host asking for a few names until the test ends.
func (c *cluster) startLoad() {
	if c.durable {
		c.startDurableLoad()
	}
	for _, h := range c.everyone() {
		for range 2 {
			c.repeat(200*time.Millisecond, func(r *rand.Rand) { <-h.take(goClient, pick(r, mix), upTo(r, work)).done })
		}
		c.repeat(3*time.Second, func(r *rand.Rand) { <-h.take(pick(r, jobStyles), pick(r, mix), upTo(r, work)).done })
		c.repeat(time.Second, func(r *rand.Rand) { // a waiter that gives up
			w := h.take(goClient, pick(r, mix), upTo(r, work))
			sleep(c.ctx, upTo(r, work/4))
			w.release()
			<-w.done
		})
	}
	c.repeat(4*c.lease, func(r *rand.Rand) { pick(r, c.hosts).breakLock(pick(r, mix).Name) })
}

// breakLock may well fail, in the middle of a fault.
func (h *host) breakLock(name string) {
	ctx, cancel := context.WithTimeout(h.c.ctx, h.c.lease)
	defer cancel()
	_, err := h.client.Break(ctx, name)
	h.c.notef("break %s from %s: error %v", name, h, err)
}

func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(limit)))
}

// A stake is a holder that stays in, and a rival on another host who enters as
// soon as the cluster lets it. Any lock handed on too early shows as an overlap.
type stake struct {
	holder, rival *holder
	leaves        int // of the rival's host, at the start
}

func (c *cluster) stake(h *host, s style, r client.Request) stake {
	holder := h.take(s, r, untilReleased)
	holder.entry()
	others := slices.DeleteFunc(c.everyone(), func(other *host) bool { return other == h })
	rival := pick(c.rand, others).take(goClient, client.Request{Name: pick(c.rand, holder.span.names())}, 0)
	return stake{holder, rival, rival.host.leaves}
}

// stakeAll puts a stake of a random kind on each of hosts.
func (c *cluster) stakeAll(hosts []*host) (stakes []stake) {
	for _, h := range hosts {
		r := pick(c.rand, []client.Request{{}, {}, {}, {Shared: true}, {Limit: 2}, {Also: []string{"second-" + h.name}}})
		r.Name = "stake-" + h.name
		stakes = append(stakes, c.stake(h, pick(c.rand, styles), r))
	}
	return stakes
}

// stakeDurably puts stakes that no fault may end, on any hosts.
func (c *cluster) stakeDurably() (stakes []stake) {
	for _, s := range []style{ownedHold, pick(c.rand, []style{failedJob, failingJob})} {
		r := pick(c.rand, kindsOfLock(func() string { return unique("durable") }))
		stakes = append(stakes, c.stake(pick(c.rand, c.everyone()), s, r))
	}
	return stakes
}

// lift ends stakes, and complains of each that was lost though its host was not harmed.
func (c *cluster) lift(stakes []stake, harmed map[*host]bool) {
	for _, s := range stakes {
		if err := s.holder.finish(); err != nil && !harmed[s.holder.host] {
			c.missf("%s lost %s though it reached a majority: %v", s.holder.host, s.holder.request.Name, err)
		}
	}
	for _, s := range stakes {
		rival := s.rival
		if rival.host.leaves > s.leaves { // a node that leaves turns its waiters away
			_ = rival.finish()
			rival = rival.host.take(goClient, rival.request, 0)
		}
		rival.entry()
		_ = rival.finish()
	}
}
