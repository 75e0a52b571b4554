package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
)

// These scenarios have a fault strike while the processor is short, when the
// work of reconnecting could itself keep the cluster from recovering.

// cappedAgents kills a third of the agents, while each has 5% of a core.
func cappedAgents(c *cluster, h *host) time.Duration {
	for _, h := range c.hosts {
		defer c.capProcessor(h.agent.Pid, 5)()
	}
	time.Sleep(c.lease / 2)
	killed := append(c.without(h)[:c.nodes/3-1], h)
	living := c.without(killed...)
	var stakes []stake
	for i, h := range living[1:] {
		r := client.Request{Name: "stake-" + h.name}
		holder := h.take(goClient, r, untilReleased)
		holder.entry()
		stakes = append(stakes, stake{holder, living[i].take(goClient, r, 0), living[i].leaves})
	}
	defer c.boundDials(living, 3*len(living)*len(killed))()
	for _, h := range killed {
		h.signalAgent(syscall.SIGKILL)
	}
	took := c.progress(living)
	time.Sleep(c.lease - took) // the first dials come in a burst, and a lost lease takes this long to show
	c.lift(stakes, nil)
	return took
}

// busyBlackout is a blackout while other work wants every core.
func busyBlackout(c *cluster, h *host) time.Duration {
	defer c.burnCores(8)()
	return blackout(c, h)
}

// noNewConnections leaves a host its links but lets it make no more, as a full
// connection table does, and restarts another host, which then needs a relay.
func noNewConnections(c *cluster, h *host) time.Duration {
	stakes := c.stakeAll([]*host{h})
	dropSYNs(h)
	restarted := pick(c.rand, c.without(h, stakes[0].rival.host))
	crash(restarted)

	judge := c.boundDials(c.hosts, 12) // each of the two tries the other, and a relay
	time.Sleep(3 * c.lease)
	judge()
	c.uncut()
	took := c.progress(c.hosts)
	c.lift(stakes, nil)
	return took
}

// burnCores runs some busy loops for each core, until stop is called.
func (c *cluster) burnCores(loops int) (stop func()) {
	var burners []*exec.Cmd
	for range loops * runtime.NumCPU() {
		burner := exec.CommandContext(c.ctx, "setsid", "sh", "-c", "while :; do :; done")
		c.must(burner.Start())
		c.workers.Go(func() { _ = burner.Wait() })
		burners = append(burners, burner)
	}
	return func() {
		for _, burner := range burners {
			_ = burner.Process.Kill()
		}
	}
}

// boundDials returns a function that reports how many dials hosts have made each
// second since, and holds that to a limit.
func (c *cluster) boundDials(hosts []*host, limit int) (judge func()) {
	before, began := c.dials(hosts), now()
	return func() {
		rate := float64(c.dials(hosts)-before) / (now() - began).Seconds()
		report := c.reportf
		if rate > float64(limit) {
			report = c.missf
		}
		report("%.0f dials a second (bound %d)", rate, limit)
	}
}

// dials returns how many TCP connections hosts have begun, by the kernel's count.
func (c *cluster) dials(hosts []*host) (sum int) {
	for _, h := range hosts {
		text, err := exec.Command("nsenter", "--net="+h.netns(), "cat", "/proc/net/snmp").Output()
		c.must(err)
		_, table, _ := strings.Cut(string(text), "\nTcp:")
		names, values, _ := strings.Cut(table, "\nTcp:")
		count, err := strconv.Atoi(strings.Fields(values)[slices.Index(strings.Fields(names), "ActiveOpens")])
		c.must(err)
		sum += count
	}
	return sum
}

// capProcessor limits a process to a share of one core, until lift is called.
// scripts/faults.sh makes the parent cgroup, and removes it with all below.
func (c *cluster) capProcessor(pid, percent int) (lift func()) {
	group := fmt.Sprint(os.Getenv("FAULTS_CGROUP"), "/", unique("agent"))
	c.must(os.Mkdir(group, 0o755))
	file, unlimited := group+"/cpu.max", "max"
	if _, err := os.Stat(file); err != nil { // version 1
		file, unlimited = group+"/cpu.cfs_quota_us", "-1"
	}
	const period = 100 * time.Millisecond // the kernel's default
	c.must(os.WriteFile(file, fmt.Append(nil, period.Microseconds()*int64(percent)/100), 0))
	c.must(os.WriteFile(group+"/cgroup.procs", fmt.Append(nil, pid), 0))
	return func() { c.must(os.WriteFile(file, []byte(unlimited), 0)) }
}
