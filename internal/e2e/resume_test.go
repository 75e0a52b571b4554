package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
)

// resumeLease leaves a busy machine time to start an agent, and can still be waited out.
const resumeLease = "10s"

// holders is a Go client and jobs that hold a lock of each kind.
type holders struct {
	*cluster
	locks []*client.Lock
	jobs  []*process
}

// runEveryKind starts the jobs, with flags that say where their agent is.
func (c *cluster) runEveryKind(where ...string) *holders {
	h := &holders{cluster: c}
	write(c.t, c.path("working"), "")
	for _, kind := range []string{"run", "--shared run-shared", "--limit 2 run-limit", "--also run-other run-set"} {
		command := []string{"sh", "-c", `echo started; while [ -e "$0" ]; do sleep 0.1; done`, c.path("working")}
		job := c.spawn(nil, slices.Concat([]string{binary, "run"}, where, strings.Fields(kind), command)...)
		job.logs("started")
		h.jobs = append(h.jobs, job)
	}
	return h
}

func (h *holders) lockEveryKind(conn *client.Client) {
	for _, r := range []client.Request{{Name: "go"}, {Name: "go-shared", Shared: true}, {Name: "go-limit", Limit: 2}, {Name: "go-set", Also: []string{"go-other"}}} {
		lock, err := conn.Acquire(h.t.Context(), r)
		must(h.t, err)
		h.locks = append(h.locks, lock)
	}
}

// tokens lists the holder of each name, as an agent sees them.
func (a *agent) tokens() (list []string) {
	for _, lock := range ask[client.Listing](a, "locks").Locks {
		for _, holder := range lock.Holders {
			list = append(list, fmt.Sprint(lock.Name, ":", holder.Token))
		}
	}
	return list
}

// outlive checks that the holders have their locks and tokens when their leases from
// before a fault are over, and ends them. The fault spares or restarts witness.
func (h *holders) outlive(witness *agent, fault func()) {
	t := h.t
	t.Helper()
	before := witness.tokens()
	oldLeases := time.After(time.Until(h.locks[0].Deadline()))
	fault()
	<-oldLeases
	for _, lock := range h.locks {
		must(t, context.Cause(lock.Context()))
	}
	if after := witness.tokens(); len(before) != 10 || !slices.Equal(before, after) {
		t.Errorf("the holders were %v, and are %v", before, after)
	}
	witness.do("run", "-n", "run-other", "true").expect(t, 1)

	must(t, os.Remove(h.path("working")))
	for _, job := range h.jobs {
		if job.wait().expect(t, 0); job.output() != "started\n" {
			t.Errorf("cron would mail this: %s", job.output())
		}
	}
	for _, lock := range h.locks {
		must(t, lock.Unlock())
	}
	witness.do("run", "-w", "30", "--also", "go", "run", "true").expect(t, 0)
}

func (a *agent) dial() *client.Client {
	conn, err := client.Dial(a.t.Context(), a.socket)
	must(a.t, err)
	a.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestHoldersOutliveTheirAgent(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c, agents := startCluster(t, size, resumeLease)
			a := agents[0]
			held := c.runEveryKind("--socket", a.socket)
			held.lockEveryKind(a.dial())
			held.outlive(agents[size-1], func() {
				a.kill()
				a.start()
			})
		})
	}
}

func TestWaitersKeepTheirOrderWhenAnAgentIsKilled(t *testing.T) {
	c, agents := startCluster(t, 3, mediumLease)
	_, release := agents[0].hold("job")
	inLine := func(n int) {
		eventually(t, fmt.Sprint(n, " wait"), func() bool {
			locks := ask[client.Listing](agents[0], "locks").Locks
			return len(locks) == 1 && len(locks[0].Waiters) == n
		})
	}
	var waiters []*process
	for i, a := range []*agent{agents[1], agents[2], agents[1], agents[1], agents[2]} {
		waiters = append(waiters, c.spawn(nil, binary, "run", "--socket", a.socket, "job", "-c", fmt.Sprintf("echo %d >>%s", i, c.path("order"))))
		inLine(i + 1)
	}
	agents[1].kill()
	agents[1].start().ready()
	inLine(len(waiters))
	release()
	for _, waiter := range waiters {
		waiter.wait().expect(t, 0)
	}
	if order := strings.Join(strings.Fields(read(c.path("order"))), " "); order != "0 1 2 3 4" {
		t.Errorf("they entered in the order %s", order)
	}
}

// Version 1 of the socket has no receipts, whichever end speaks it.
func TestAReleasedRunOrAgentLosesTheLockAtOnce(t *testing.T) {
	old, c := released(t)
	for program, a := range map[string]*agent{
		old.binary: c.agent("new").found("5m").start().ready(),
		binary:     old.startAgents(c, 1, "5m")[0],
	} {
		job := c.spawn(nil, program, "run", "--socket", a.socket, "job", "-c", "echo started; exec sleep 600")
		job.logs("started")
		a.signal(syscall.SIGKILL)
		job.wait().expect(t, 75, "the agent went away")
	}
}
