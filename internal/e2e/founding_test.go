package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/testcluster/launch"
)

// founders returns agents that have not started, and a --join that leads to them all.
func founders(c *cluster, n int) (agents []*agent, join string) {
	var addresses []string
	for i := range n {
		a := c.agent(launch.Name(i))
		agents = append(agents, a)
		addresses = append(addresses, strings.Replace(a.address, "127.0.0.1", "localhost", 1))
	}
	return agents, "--join=" + strings.Join(addresses, ",")
}

func (a *agent) waitsBecause(phrase string) {
	a.t.Helper()
	eventually(a.t, a.name+" says "+phrase, func() bool { return strings.Contains(a.status().Problem, phrase) })
	a.do("status").expect(a.t, 69, phrase)
}

func TestFoundingFromOneImage(t *testing.T) {
	c := newCluster(t)
	agents, join := founders(c, 3)
	settings := c.path("ralock.toml")
	write(t, settings, "bootstrap-expect = 3\nlease = 2\nalgorithm = 'central'\n")
	image := []string{"--config", settings, join}

	agents[0].start(image...)
	agents[1].start(image...).waitsBecause(agents[2].address + ": connection refused")
	agents[1].logs("cannot found or join a cluster yet")
	agents[2].env = []string{"RALOCK_BOOTSTRAP_EXPECT=3", "RALOCK_LEASE=2s", "RALOCK_ALGORITHM=central"}
	agents[2].start(join)
	settle(agents...)
	first := agents[0].status()
	if first.Lease != 2 || first.Algorithm != "central" {
		t.Fatalf("the cluster has a lease of %v and the algorithm %s", first.Lease, first.Algorithm)
	}
	agents[0].takesLock()

	// While the others are away, a wiped founder must not take it that there is no cluster.
	for _, a := range agents {
		a.kill()
	}
	must(t, os.RemoveAll(agents[0].dataDir))
	agents[0].start(image...).waitsBecause("any could be a member")
	agents[1].keyFile = "" // it has stored the key
	agents[1].start(image...)
	agents[2].start(image...)
	settle(agents...)
	agents[0].takesLock()

	agents = append(agents, c.agent("n4").start(image...))
	settle(agents...)
	if now := agents[3].status().Cluster; now != first.Cluster {
		t.Fatalf("the cluster was %s, and is %s", first.Cluster, now)
	}
}

func TestFoundingWaitsUntilAMistakeIsMended(t *testing.T) {
	c := newCluster(t)
	agents, join := founders(c, 2)
	a, b := agents[0].start(join, "--bootstrap-expect=2"), agents[1]
	tryWith := func(want string, flags ...string) {
		t.Helper()
		b.start(append(flags, join)...)
		a.waitsBecause(want)
		b.stop()
	}
	tryWith("would found with --bootstrap-expect 2 --lease 9s", "--bootstrap-expect=2", "--lease=9")
	tryWith("neither a cluster nor --bootstrap-expect")

	b.name = a.name
	tryWith("both named n1", "--bootstrap-expect=2")
	b.name, b.keyFile = "n2", c.path("other-key")
	write(t, b.keyFile, ralock("keygen").expect(t, 0))
	tryWith("the cluster keys differ", "--bootstrap-expect=2")

	b.keyFile = c.key
	b.start(join, "--bootstrap-expect=1").waitsBecause("would found with --bootstrap-expect 2")
	b.stop()
	b.start(join, "--bootstrap-expect=2")
	settle(a, b)
}

func TestFoundingOutlastsAWipeAfterAnAgreement(t *testing.T) {
	c := newCluster(t)
	agents, join := founders(c, 2)
	a, b := agents[0], agents[1]
	a.start(join, "--bootstrap-expect=2")
	b.start(join, "--join", launch.FreeAddress(), "--bootstrap-expect=2") // so b cannot agree
	a.waitsBecause("the agreement of n2")
	a.kill()
	b.kill()
	must(t, os.RemoveAll(b.dataDir))

	b.name = "other"
	b.start(join, "--bootstrap-expect=2")
	a.start(join, "--bootstrap-expect=2").waitsBecause("agreed to found a cluster of n1, n2")
	b.kill()
	must(t, os.RemoveAll(b.dataDir))

	b.name = "n2"
	b.start(join, "--bootstrap-expect=2")
	settle(a, b)
}

func TestFoundingAlone(t *testing.T) {
	a := newCluster(t).agent("n1")
	a.start("--bootstrap-expect=1").wait().expect(t, 1, "give --join with --bootstrap-expect")
	a.start("--bootstrap-expect=65").wait().expect(t, 64, "1 to 64")
	a.start("--bootstrap-expect=1", "--join", a.address).ready().takesLock()
}
