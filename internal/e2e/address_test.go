package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ralock/ralock/client"
)

// twoHosts returns agents in network namespaces of their own, joined by a cable.
// Host N has 10.9.0.N on ethN, a docker0, and Debian's hosts file.
// The first has founded a cluster.
func twoHosts(t *testing.T) (n1, n2 *agent) {
	// The probe sets up no link, so that a mistake in doing so fails the test and does not skip it.
	const probe = "ip -V && nsenter --version && mount --bind /etc/hosts /etc/hosts"
	if out, err := exec.Command("unshare", "--net", "--mount", "sh", "-c", probe).CombinedOutput(); err != nil {
		t.Skipf("it needs root, iproute2 and network namespaces: %v: %s", err, out)
	}
	c := newCluster(t)
	agents, pids := []*agent{c.agent("n1").found(longLease), c.agent("n2")}, []int{}
	for _, a := range agents {
		keeper := c.spawn(nil, "unshare", "--net", "--mount", "sh", "-c", "echo ready; exec sleep 600")
		keeper.logs("ready")
		pids = append(pids, keeper.Pid())
		a.wrapper = []string{"nsenter", "--net", "--mount", "--target", fmt.Sprint(keeper.Pid())}
	}
	for i, a := range agents {
		hosts := c.path(a.name + ".hosts")
		write(t, hosts, fmt.Sprintf("127.0.0.1 localhost\n127.0.1.1 db%d\n10.9.0.%[2]d db%[2]d\n", i+1, 2-i))
		a.shell("mount --bind %s /etc/hosts; ip link set lo up", hosts)
		a.shell("ip link add name docker0 up type veth peer name guest; ip address add 172.17.0.1/16 dev docker0")
	}
	agents[0].shell("ip link add name eth1 type veth peer name eth2 netns %d", pids[1])
	for i, a := range agents {
		a.shell("ip address add 10.9.0.%d/24 dev eth%[1]d; ip link set eth%[1]d addrgenmode none; ip link set eth%[1]d up", i+1)
	}
	return agents[0], agents[1]
}

// shell runs commands on the agent's host.
func (a *agent) shell(format string, args ...any) string {
	a.t.Helper()
	words := slices.Concat(a.wrapper, []string{"sh", "-ec", fmt.Sprintf(format, args...)})
	return execute("", words[0], words[1:]...).expect(a.t, 0)
}

func (a *agent) advertises(want string) {
	a.t.Helper()
	if got := a.status().Address; got != want {
		a.t.Errorf("%s advertises %s, want %s", a.name, got, want)
	}
}

func TestAgentsAdvertiseWhatTheirPeersCanReach(t *testing.T) {
	for _, binds := range [][2]string{{"db1", "db2"}, {"0.0.0.0", "[::]"}} {
		t.Run(binds[0], func(t *testing.T) {
			n1, n2 := twoHosts(t)
			n1.address, n2.address = binds[0], binds[1]
			n2.shell("ip link add name other up type veth peer name far; ip address add 10.8.0.2/24 dev other")
			settle(n1.start("--join", "db1,db2"), n2.start("--join", "db1,db2"))
			n1.advertises("10.9.0.1:7946")
			n2.advertises("10.9.0.2:7946")

			n2.stop()
			n2.start().ready().advertises("10.9.0.2:7946") // by the stored members
		})
	}
}

func TestAnAddressThatPeersCannotReachIsRefused(t *testing.T) {
	n1, n2 := twoHosts(t)
	n1.shell("ip link add name other up type veth peer name far; ip address add 10.8.0.1/24 dev other")
	n1.address = "0.0.0.0"
	n1.start().wait().expect(t, 1, "10.8.0.1", "10.9.0.1", "--advertise")
	n1.address = "db1"
	n1.start().wait().expect(t, 1, "db1 resolves to 127.0.1.1", "--bind")
	n2.address = "localhost"
	n2.start("--join", "db1").wait().expect(t, 1, "loopback", "--bind")

	n1.address, n2.address = "10.9.0.1", "10.9.0.2"
	settle(n1.start(), n2.join(n1))
	n2.stop()
	n2.address = "127.0.0.1"
	n2.start().wait().expect(t, 1, "a member at 10.9.0.1", "--bind")
}

func TestLinkLocalAddresses(t *testing.T) {
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		t.Skip("it needs IPv6")
	}
	n1, n2 := twoHosts(t)
	for i, a := range []*agent{n1, n2} {
		a.shell("ip address add fe80::%d/64 dev eth%[1]d nodad", i+1)
	}
	n1.address, n2.address = "[fe80::1%eth1]:7946", "[::]"
	settle(n1.start("--log-level", "debug"), n2.start("--join", "fe80::1%eth2"))
	n1.advertises("[fe80::1]:7946")
	n2.advertises("[fe80::2]:7946")
	n1.logs("Stream connection") // gossip gets through too
	if listening := n1.shell("ss -Hltn"); !strings.Contains(listening, "fe80::1") {
		t.Errorf("n1 listens on %s", listening)
	}

	// Now only the stored view says where the other is.
	n1.kill()
	n2.kill()
	n1.start()
	n2.start()
	eventually(t, "they find each other", func() bool {
		return slices.ContainsFunc(ask[[]client.Member](n2, "members"), func(m client.Member) bool { return m.Link == "direct" })
	})
}

func TestSponsorsWithoutAClusterAreNamed(t *testing.T) {
	c := newCluster(t)
	n1, n2, n3 := c.agent("n1"), c.agent("n2"), c.agent("n3")
	for _, a := range []*agent{n1, n2, n3} {
		a.start("--join", n1.address+","+n2.address+","+n3.address)
	}
	eventually(t, "status names them", func() bool {
		return strings.HasSuffix(n1.status().Problem, ": "+n2.address+", "+n3.address+": not in a cluster either")
	})
}
