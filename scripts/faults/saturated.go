package main

import (
	"cmp"
	"time"

	"github.com/ralock/ralock/client"
)

// saturated keeps a job and a Go client holding on every host, under the usual
// load, while other work wants every core.
func saturated(c *cluster) {
	var stakes []stake
	for _, h := range c.hosts {
		for _, s := range []style{goClient, politeJob} {
			stakes = append(stakes, c.stake(h, s, client.Request{Name: unique("kept")}))
		}
	}
	c.startLoad()
	if c.burn {
		defer c.burnCores(2)()
	}

	length, least := cmp.Or(c.duration, 10*time.Minute), c.lease
	for end := now() + length; now() < end; time.Sleep(200 * time.Millisecond) {
		for _, h := range c.hosts {
			status, err := h.client.Status(c.ctx)
			c.must(err)
			least = min(least, status.LeaseLeft.Duration())
		}
	}
	c.lift(stakes, nil)
	c.reportf("%d of %d holders kept their locks for %v; the least lease seen left was %v", countKept(stakes), len(stakes), length, least.Round(time.Millisecond))
}
