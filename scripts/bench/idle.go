package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"

	"github.com/ralock/ralock/internal/bench"
)

// The targets for an idle agent in a small cluster.
const (
	smallCluster  = 5
	maxIdleMemory = 20 << 20
	maxIdleCPU    = 0.015
)

// rest is how the costliest agent of a cluster fared while idle.
type rest struct {
	memory     uint64
	cpu        float64 // of one core
	heartbeats float64
	views      uint64 // that were installed
	lapses     int    // times that an agent was found unable to grant
}

func idle(l *lab, r *report) error {
	t := table{{"Idle agents", "Watched for", "Memory", "CPU, of one core", "Heartbeats/s", "View changes", "Target", "Verdict"}}
	for i, size := range []int{smallCluster, slices.Max(l.sizes)} {
		watch := l.watch
		if i == 0 {
			watch = min(watch, 30*time.Second)
		}
		err := l.aside(func(l *lab) error {
			log.Printf("watching %d idle agents for %v", size, watch)
			c, err := newCluster(l, "ra", size, 0)
			if err != nil {
				return err
			}
			got, err := watchIdle(c, watch)
			target, met := "one view throughout", got.views == 0 && got.lapses == 0
			if i == 0 {
				target = fmt.Sprintf("under %d MiB and %.1f%%", maxIdleMemory>>20, 100*maxIdleCPU)
				met = got.memory < maxIdleMemory && got.cpu < maxIdleCPU
			}
			t.add(strconv.Itoa(size), bench.Time(watch), mebibytes(got.memory), fmt.Sprintf("%.2f%%", 100*got.cpu),
				bench.Count(got.heartbeats), bench.Count(got.views), target, verdict(met))
			return err
		})
		if err != nil {
			return err
		}
	}
	r.addJudged("idle", t)
	return nil
}

func watchIdle(c *cluster, watch time.Duration) (got rest, err error) {
	err = c.sleep(2 * time.Second) // for the gossip about the joins to die down
	first, err2 := c.census()
	if err := cmp.Or(err, err2); err != nil {
		return got, err
	}
	spent, err := c.spent()
	if err != nil {
		return got, err
	}
	for began, last := time.Now(), first; time.Since(began) < watch; {
		err := c.sleep(min(30*time.Second, watch-time.Since(began)))
		now, err2 := c.census()
		if err := cmp.Or(err, err2); err != nil {
			return got, err
		}
		if now.epoch != last.epoch || now.unready > 0 {
			log.Print(c.agents[0].Explain(fmt.Errorf("epoch %d became %d, and %d agents cannot grant", last.epoch, now.epoch, now.unready)))
		}
		last = now
		got = rest{heartbeats: c.heartbeatRate(first, now), views: now.epoch - first.epoch, lapses: got.lapses + now.unready}
	}
	for i, a := range c.agents {
		cpu, memory, err := a.usage()
		if err != nil {
			return got, err
		}
		got.memory, got.cpu = max(got.memory, memory), max(got.cpu, (cpu-spent[i]).Seconds()/watch.Seconds())
	}
	return got, nil
}

// spent returns the processor time that each agent has used.
func (c *cluster) spent() (spent []time.Duration, err error) {
	spent = make([]time.Duration, len(c.agents))
	for i, a := range c.agents {
		if spent[i], _, err = a.usage(); err != nil {
			return nil, err
		}
	}
	return spent, nil
}

// usage returns the processor time that the agent has used, and its resident memory.
func (a *agent) usage() (cpu time.Duration, memory uint64, err error) {
	proc := psutil.Process{Pid: int32(a.Pid())}
	times, err1 := proc.Times()
	info, err2 := proc.MemoryInfo()
	if err := cmp.Or(err1, err2); err != nil {
		return 0, 0, a.Explain(err)
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), info.RSS, nil
}

func mebibytes(n uint64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
