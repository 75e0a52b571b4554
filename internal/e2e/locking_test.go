package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ralock/ralock/client"
)

// increment loses updates unless it runs alone.
const increment = `read n <"$1/count"; echo $RALOCK_TOKEN >>"$1/tokens"; echo $((n + 1)) >"$1/count"`

// startJobs starts n increments at once, spread over the agents.
func (c *cluster) startJobs(n int, script string, agents ...*agent) (finish func()) {
	results := make(chan result, n)
	for i := range n {
		go func() { results <- agents[i%len(agents)].do("run", "counter", "--", "sh", "-c", script, "sh", c.dir) }()
	}
	return func() {
		c.t.Helper()
		for range n {
			(<-results).expect(c.t, 0)
		}
	}
}

func (c *cluster) checkJobs(n int) {
	c.t.Helper()
	tokens := strings.Fields(read(c.path("tokens")))
	if count := read(c.path("count")); count != fmt.Sprintln(n) || len(tokens) != n {
		c.t.Fatalf("%d jobs left a count of %q and %d tokens", n, count, len(tokens))
	}
	for _, token := range tokens {
		c.nextToken(token)
	}
}

func TestTwoHundredJobsOnFiveAgents(t *testing.T) {
	c, agents := startCluster(t, 5, longLease)
	write(t, c.path("count"), "0\n")
	c.startJobs(200, increment, agents...)()
	c.checkJobs(200)
}

func TestJobsWhileTwoJoinAndTheFounderLeaves(t *testing.T) {
	c, agents := startCluster(t, 5, longLease)
	founder, others := agents[0], agents[1:]
	write(t, c.path("count"), "0\n")
	// Jobs are slow until the members have changed, so that the line outlasts the change.
	write(t, c.path("slow"), "")
	script := strings.Replace(increment, ";", `; [ ! -e "$1/slow" ] || sleep 0.2;`, 1)
	finishFounder := c.startJobs(4, script, founder)
	finishOthers := c.startJobs(176, script, others...)

	n6, n7 := c.agent("n6").join(others[0]), c.agent("n7").join(others[1])
	finishNew := c.startJobs(20, script, n6.ready(), n7.ready())
	finishFounder()
	founder.do("leave").expect(t, 0, "n1 has left")
	founder.wait().expect(t, 0)
	must(t, os.Remove(c.path("slow")))

	finishOthers()
	finishNew()
	c.checkJobs(200)
	n7.sees("n2:active n3:active n4:active n5:active n6:active n7:active")
}

func TestMessageCounts(t *testing.T) {
	const n = 5
	_, agents := startCluster(t, n, longLease)
	sent := func() (total uint64) {
		for _, a := range agents {
			status, err := a.launched().Status(t.Context())
			must(t, err)
			for _, count := range status.Sent {
				total += count
			}
		}
		return total
	}
	cost := func(a *agent) uint64 {
		before := sent()
		a.takesLock()
		return sent() - before
	}
	for _, a := range agents[1:3] {
		if got := cost(a); got != 2*(n-1) {
			t.Errorf("a first entry on %s took %d messages, want %d", a.name, got, 2*(n-1))
		}
	}
	// Permission is kept only for a moment, which a busy machine can miss.
	eventually(t, "a prompt repeat takes no message", func() bool { return cost(agents[2]) == 0 })
}

func TestLocksAndBreak(t *testing.T) {
	c, agents := startCluster(t, 3, "5s")
	holder, _ := agents[0].hold("db")
	waiter := c.spawn(nil, binary, "run", "--socket", agents[1].socket, "db", "--", "true")
	var locks []client.LockInfo
	eventually(t, "the waiter is listed", func() bool {
		locks = ask[client.Listing](agents[2], "locks").Locks
		return len(locks) == 1 && len(locks[0].Waiters) == 1
	})
	h, w := locks[0].Holders[0], locks[0].Waiters[0]
	if h.Host != "n1" || h.Command != "sh" || h.Token == 0 || w.Host != "n2" || fmt.Sprint(w.WaitsFor) != "[n1]" {
		t.Errorf("holder %+v, waiter %+v", h, w)
	}
	if table := agents[2].do("locks", "db").expect(t, 0, "held", "waiting"); strings.Contains(table, "secret-argument") {
		t.Errorf("the arguments are shown:\n%s", table)
	}

	agents[2].do("break", "other").expect(t, 1, "nobody holds")
	agents[2].do("break", "db").expect(t, 0, `Took "db" from sh`, "on n1")
	holder.wait().expect(t, 75)
	waiter.wait().expect(t, 0)
}
