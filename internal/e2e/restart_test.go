package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/internal/testcluster/launch"
)

// runFrom has the agent started by another path than the tests' binary.
func (a *agent) runFrom(path string) { a.wrapper = []string{"sh", "-c", `shift; exec "$0" "$@"`, path} }

// startFromFile starts an agent whose settings, but for its data directory, are in the file that it returns.
func (a *agent) startFromFile(program, more string) (file, settings string) {
	file = a.path(a.name + ".toml")
	settings = fmt.Sprintf("name = %q\nbind = %q\nsocket = %q\nkey-file = %q\ndata-dir = %q\n%s", a.name, a.address, a.socket, a.keyFile, a.dataDir, more)
	write(a.t, file, settings)
	a.process = a.spawn(nil, program, "agent", "--config", file)
	return file, settings
}

func (a *agent) restart() {
	a.t.Helper()
	starts := strings.Count(a.output(), `"message":"listening`)
	a.do("restart").expect(a.t, 0, "has restarted")
	eventually(a.t, "a new agent logs in the same process", func() bool { return strings.Count(a.output(), `"message":"listening`) > starts })
}

func (a *agent) waitFor(name string) *process {
	a.t.Helper()
	before := a.status().Waiting
	p := a.spawn(nil, binary, "run", "--socket", a.socket, name, "--", "date", "+%s%N")
	eventually(a.t, "a waiter arrives", func() bool { return a.status().Waiting > before })
	return p
}

func TestHoldersAndWaitersOutlastARestartOfAll(t *testing.T) {
	for _, size := range []int{1, 2, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			_, agents := startCluster(t, size, resumeLease)
			first, last := agents[0], agents[size-1]
			holder, release := first.hold("held")
			waiters := []*process{last.waitFor("held"), first.waitFor("held")}
			for _, a := range agents {
				a.restart()
			}
			eventually(t, "the old processes' leases end", func() bool { return len(last.status().Suspended) == 0 })
			last.do("run", "-n", "-E", "9", "held", "--", "true").expect(t, 9)
			for _, w := range waiters {
				if w.exited() {
					t.Fatalf("a waiter ended beside the holder: %s", w.output())
				}
			}
			release()
			holder.wait().expect(t, 0)
			for _, w := range waiters {
				w.wait().expect(t, 0)
			}
			if a, b := waiters[0].output(), waiters[1].output(); a > b {
				t.Errorf("the waiters changed places: %s, %s", a, b)
			}
		})
	}
}

// The lease is so long that a name which waited for the old process would fail the test.
func TestARestartStallsNoOtherName(t *testing.T) {
	for _, algorithm := range []string{"ra", "central"} {
		t.Run(algorithm, func(t *testing.T) {
			_, agents := startCluster(t, 3, "10m")
			agents[0].do("reconfigure", "--algorithm", algorithm).expect(t, 0)
			for _, a := range agents {
				holder, release := a.hold("of-" + a.name)
				a.takesLock() // which leaves it with the permissions
				a.restart()
				for _, other := range agents {
					other.takesLock()
				}
				release()
				holder.wait().expect(t, 0)
			}
		})
	}
}

func TestARestartWaitsWhileItsSuccessorWouldNotBeAdmitted(t *testing.T) {
	c, agents := startCluster(t, 3, resumeLease)
	a := agents[0]
	holder, release := a.hold("held")
	for range 3 {
		a.restart()
	}
	agents = append(agents, c.agent("n4").join(a))
	eventually(t, "n4 has heard from the cluster", func() bool { return agents[3].status().Cluster != "" })
	a.restart()
	settle(agents...)
	release()
	holder.wait().expect(t, 0)
}

func TestARestartThatWouldFailLeavesTheOldAgent(t *testing.T) {
	c, agents := startCluster(t, 1, longLease)
	a, program := c.agent("n2"), c.path("current")
	link := func(target string) {
		_ = os.Remove(program)
		must(t, os.Symlink(target, program))
	}
	link(binary)
	a.keyFile = c.path("own-key")
	write(t, a.keyFile, read(c.key))
	http := launch.FreeAddress()
	file, good := a.startFromFile(program, fmt.Sprintf("join = %q\nhttp = %q\n", agents[0].address, http))
	settle(agents[0], a)
	holder, release := a.hold("held")
	epoch := a.status().Epoch
	refuses := func(phrase string) {
		t.Helper()
		a.do("restart").expect(t, 1, "the old agent goes on running", phrase)
	}

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for settings, phrase := range map[string]string{
		good + "colour = 'red'\n":                                  "unknown key",
		good + "admin-group = 'no-such-group'\n":                   "no-such-group",
		good + "socket-group = 'no-such-group'\n":                  "no-such-group",
		strings.Replace(good, `"n2"`, `"other"`, 1):                `cannot become "other"`,
		strings.Replace(good, ".sock", ".other", 1):                "the socket would move",
		strings.Replace(good, `data-dir = "`, `data-dir = "x`, 1):  "the data directory would change",
		strings.Replace(good, a.address, taken.Addr().String(), 1): "address already in use",
		strings.Replace(good, http, taken.Addr().String(), 1):      "--http",
		strings.Replace(good, "own-key", "no-key", 1):              "cannot read the cluster key",
	} {
		write(t, file, settings)
		refuses(phrase)
	}
	write(t, file, good)

	write(t, a.keyFile, ralock("keygen").expect(t, 0)+read(c.key)) // a round of the rotation is skipped
	refuses("the cluster keys differ")
	write(t, a.keyFile, read(c.key))

	must(t, os.Rename(a.dataDir, c.path("elsewhere")))
	refuses("cannot write")
	must(t, os.Rename(c.path("elsewhere"), a.dataDir))
	eventually(t, "the disk works", func() bool { return a.status().DiskError == "" })

	must(t, os.WriteFile(c.path("torn"), []byte("\x7fELF"), 0o700))
	must(t, os.WriteFile(c.path("stranger"), []byte("#!/bin/sh\n"), 0o700))
	for target, phrase := range map[string]string{"missing": "no such file", "torn": "cannot run", "stranger": "is not a ralock"} {
		link(c.path(target))
		refuses(phrase)
	}
	if now := a.status().Epoch; now != epoch {
		t.Errorf("refused restarts took the epoch from %d to %d", epoch, now)
	}

	// This one passes its check, and is gone by the exec.
	must(t, os.WriteFile(c.path("fleeting"), fmt.Appendf(nil, "#!/bin/sh\nrm %s\nexec %s \"$@\"\n", program, binary), 0o700))
	link(c.path("fleeting"))
	refuses("cannot run")
	a.ready().takesLock()

	link(binary)
	moved := launch.FreeAddress()
	write(t, file, strings.Replace(good, a.address, moved, 1))
	a.restart()
	if got := a.status().Address; got != moved {
		t.Errorf("the agent is at %s, not %s", got, moved)
	}
	release()
	holder.wait().expect(t, 0)
}

func TestTheKeyIsReplacedUnderAHolder(t *testing.T) {
	c, agents := startCluster(t, 3, resumeLease)
	holder, release := agents[0].hold("held")
	old, fresh := read(c.key), ralock("keygen").expect(t, 0)
	for _, round := range []string{old + fresh, fresh + old, fresh} {
		write(t, c.key, round)
		for _, a := range agents {
			a.restart()
		}
	}
	write(t, c.key, fresh)
	settle(append(agents, c.agent("n4").join(agents[0]))...)
	release()
	holder.wait().expect(t, 0)
}

func TestARestartDrainsAHolderThatCannotResume(t *testing.T) {
	old, c := released(t)
	a := c.agent("n1").found(shortLease)
	file, settings := a.startFromFile(binary, "drain-timeout = '10m'\n")
	a.ready()
	holdAsOld := func() *process {
		p := c.spawn(nil, old.binary, "run", "--socket", a.socket, "old", "--", "sh", "-c", `while [ ! -e "$0" ]; do sleep 0.05; done`, c.path("done"))
		eventually(t, "the old client holds", func() bool { return a.status().Held == 1 })
		return p
	}
	startRestart := func() *process {
		const waiting = "waiting for the holders that cannot resume"
		before := strings.Count(a.output(), waiting)
		p := c.spawn(nil, binary, "restart", "--socket", a.socket)
		eventually(t, "the restart waits", func() bool { return strings.Count(a.output(), waiting) > before })
		return p
	}

	holder := holdAsOld()
	startRestart().kill()
	a.logs("an administrative act failed")
	execute("", old.binary, "run", "--socket", a.socket, "other", "--", "true").expect(t, 0)

	write(t, file, strings.Replace(settings, "10m", "0.1", 1))
	restart := startRestart()
	a.takesLock()
	a.do("restart").expect(t, 69, "another order")
	write(t, c.path("done"), "")
	holder.wait().expect(t, 0)
	restart.wait().expect(t, 0)

	must(t, os.Remove(c.path("done")))
	holder = holdAsOld()
	a.restart()
	holder.wait().expect(t, 75, "its agent is restarting")

	a.runFrom(old.binary)
	a.stop()
	must(t, os.RemoveAll(a.dataDir))
	execute("", old.binary, "init", "--data-dir", a.dataDir, "--name", a.name, "--key-file", a.keyFile).expect(t, 0)
	a.start().ready().do("restart").expect(t, 1, "too old", "systemctl restart")
}

func TestAClientAgentRestartsUnderItsHolder(t *testing.T) {
	c, agents := startCluster(t, 1, longLease)
	a := c.agent("guest")
	a.keyFile = c.path("guest.pem")
	key := ralock("keygen", "--client", "guest", "--key-file", c.key).expect(t, 0)
	write(t, a.keyFile, key)
	file := c.path("guest.toml")
	good := fmt.Sprintf("role = 'client'\nsocket = %q\nkey-file = %q\njoin = %q\n", a.socket, a.keyFile, agents[0].address)
	write(t, file, good)
	a.process = a.spawn(nil, binary, "agent", "--config", file)
	holder, release := a.ready().hold("held")

	for settings, phrase := range map[string]string{
		strings.Replace(good, "'client'", "'member'", 1):                  "the role would change",
		strings.Replace(good, agents[0].address, launch.FreeAddress(), 1): "refused",
	} {
		write(t, file, settings)
		a.do("restart").expect(t, 1, "the old agent goes on running", phrase)
	}
	write(t, file, good+"name = 'renamed'\n")
	epoch := agents[0].status().Epoch
	a.restart()
	eventually(t, "the holder has resumed", func() bool { return strings.Contains(agents[0].do("locks").stdout, "renamed") })
	release()
	holder.wait().expect(t, 0)
	if agents[0].status().Epoch != epoch {
		t.Error("the member was restarted")
	}
}

func TestARestartKeepsTheLatestHistory(t *testing.T) {
	_, agents := startCluster(t, 1, shortLease)
	a := agents[0]
	for i := range 20 {
		a.do("run", fmt.Sprint("job", i), "--", "true").expect(t, 0)
	}
	a.restart()
	a.do("history", "job19").expect(t, 0, "done")
}

func TestAStopWithoutAMajorityEnds(t *testing.T) {
	_, agents := startCluster(t, 3, shortLease)
	holder, _ := agents[0].hold("held")
	agents[1].kill()
	agents[2].kill()
	agents[0].signal(syscall.SIGTERM)
	holder.wait().expect(t, 75)
	agents[0].wait().expect(t, 0)
}
