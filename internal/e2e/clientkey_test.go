package e2e

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
)

// clientKey returns the path of a new client key.
func (c *cluster) clientKey(name string, flags ...string) string {
	c.t.Helper()
	path := c.path(name + ".pem")
	write(c.t, path, ralock(append([]string{"keygen", "--client", name, "--key-file", c.key}, flags...)...).expect(c.t, 0))
	return path
}

// clientAgent returns an agent that has no vote. Start it with serve.
func (c *cluster) clientAgent(name, keyFile string, members ...*agent) *agent {
	a := c.agent(name)
	var addresses []string
	for _, m := range members {
		addresses = append(addresses, m.address)
	}
	a.env = []string{"RALOCK_ROLE=client", "RALOCK_NAME=" + name, "RALOCK_KEY_FILE=" + keyFile, "RALOCK_JOIN=" + strings.Join(addresses, ",")}
	return a
}

func (a *agent) serve(flags ...string) *agent {
	a.t.Helper()
	a.process = a.spawn(a.env, append([]string{binary, "agent", "--socket", a.socket, "--data-dir", a.dataDir}, flags...)...)
	a.logs("listening")
	return a
}

func TestKeygenNeverPrintsAWiderKeyThanWasMeant(t *testing.T) {
	c := newCluster(t)
	for phrase, args := range map[string][]string{
		"add --client":      {"--prefix", "ci/"},
		"give --key-file":   {"--client", "ci"},
		"--prefix is empty": {"--client", "ci", "--key-file", c.key, "--prefix", ""},
		"--valid is 0":      {"--client", "ci", "--key-file", c.key, "--valid", "0"},
		"key's name":        {"--client", "", "--key-file", c.key},
	} {
		if out := ralock(append([]string{"keygen"}, args...)...).expect(t, 64, phrase); out != "" {
			t.Errorf("%v printed a key", args)
		}
	}
	ci := c.clientKey("ci", "--valid", "90d")
	ralock("keygen", "--client", "other", "--key-file", ci).expect(t, 1, "it is a client key")
	joiner := c.agent("n1")
	joiner.keyFile = ci
	joiner.start("--join", joiner.address).wait().expect(t, 1, "it is a client key")
}

func TestAClientKeyTakesItsLocksAndNoMore(t *testing.T) {
	c, agents := startCluster(t, 1, longLease)
	with := func(key, command string, args ...string) result {
		return ralock(append([]string{command, "--server", agents[0].address, "--key-file", key}, args...)...)
	}
	ci, brief := c.clientKey("ci", "--prefix", "ci/"), c.clientKey("brief", "--valid", "1")
	_, release := agents[0].hold("prod")
	defer release()

	with(ci, "run", "ci/x", "--", "true").expect(t, 0)
	with(ci, "run", "--also", "prod", "ci/x", "--", "true").expect(t, 77, `start with "ci/"`)
	with(ci, "break", "prod").expect(t, 77, `start with "ci/"`)
	with(ci, "status").expect(t, 0, `"ci", for names that start with "ci/"`)
	with(ci, "history").expect(t, 0, "key:ci")
	if table := with(ci, "locks").expect(t, 0); strings.Contains(table, "prod") {
		t.Error(table)
	}
	with(c.key, "locks").expect(t, 0, "prod")
	with(c.key, "leave").expect(t, 77, "member's host")
	eventually(t, "the key expires", func() bool { return with(brief, "status").code != 0 })
	with(brief, "run", "x", "--", "true").expect(t, 77, "expired")

	write(t, c.key+"2", ralock("keygen").expect(t, 0))
	with(c.key+"2", "run", "x", "--", "true").expect(t, 77, "another cluster")
	agents[0].logs("refused a client")
}

func TestAClientAgentsHolderOutlivesItAndItsMembers(t *testing.T) {
	c, members := startCluster(t, 3, longLease)
	notify, err := net.ListenPacket("unixgram", c.path("notify"))
	must(t, err)
	defer notify.Close()
	web := c.clientAgent("web1", c.clientKey("web"), members...)
	web.env = append(web.env, "NOTIFY_SOCKET="+c.path("notify"))
	web.serve()
	must(t, notify.SetDeadline(time.Now().Add(patience)))
	said := make([]byte, 64)
	if n, _, err := notify.ReadFrom(said); string(said[:n]) != "READY=1" {
		t.Fatalf("systemd was told %q, %v", said[:n], err)
	}
	web.do("status", "--can-stop").expect(t, 0, "web1, a client agent")

	holder, release := web.hold("job")
	first := ask[client.Listing](web, "locks").Locks[0].Holders[0]
	if first.Host != "web1" || !strings.HasPrefix(first.User, "key:web/") || first.PID == 0 || first.Command != "sh" {
		t.Errorf("the holder is listed as %+v", first)
	}
	// serving waits until one member has the holder, and returns the member's index.
	serving := func() (at int) {
		eventually(t, "one member has the holder", func() bool {
			at = slices.IndexFunc(members, func(m *agent) bool { return m.status().Held == 1 })
			locks := ask[client.Listing](web, "locks").Locks
			return at >= 0 && len(locks) == 1 && len(locks[0].Holders) == 1 && locks[0].Holders[0].Kept == "" && locks[0].Holders[0].Token == first.Token
		})
		return at
	}
	web.kill()
	web.serve()
	members[serving()].kill()
	serving()
	release()
	holder.wait().expect(t, 0)
	web.stop()
	if _, err := os.Stat(web.dataDir); err == nil {
		t.Error("it made a data directory")
	}
}

func TestAClientAgentFreesADeadClientsLockAtOnce(t *testing.T) {
	c, members := startCluster(t, 1, "10m") // longer than the test waits
	web := c.clientAgent("web1", c.clientKey("web"), members...).serve()
	conn, err := client.Dial(t.Context(), web.socket)
	must(t, err)
	_, err = conn.Lock(t.Context(), "x")
	must(t, err)
	file, err := conn.File()
	must(t, err)
	must(t, syscall.Shutdown(int(file.Fd()), syscall.SHUT_WR)) // as the death of its process would
	members[0].takesLock()
	file.Close()
	conn.Close()
}

func TestAClientAgentSaysWhatIsWrong(t *testing.T) {
	c, members := startCluster(t, 1, longLease)
	join, key := "--join="+members[0].address, "--key-file="+c.clientKey("web")
	for phrase, flags := range map[string][]string{
		"--join": {key}, "--key-file": {join}, "bind is for members": {join, key, "--bind=127.0.0.1:0"}, "neither member nor client": {"--role=guest"},
	} {
		ralock(append([]string{"agent", "--role=client", "--socket", c.path("unused")}, flags...)...).expect(t, 64, phrase)
	}
	write(t, c.path("stranger"), ralock("keygen").expect(t, 0))
	c.clientAgent("web1", c.path("stranger"), members...).serve().do("run", "x", "--", "true").expect(t, 77, "another cluster")
	c.clientAgent("web2", c.key, c.agent("absent")).serve().do("status").expect(t, 69, "connection refused")
}

func TestAClientAgentKeepsItsUsersApart(t *testing.T) {
	if _, err := exec.LookPath("setpriv"); err != nil || os.Geteuid() != 0 {
		t.Skip("needs root and setpriv, to act as other users")
	}
	const group = "54320"
	c, members := startCluster(t, 1, longLease)
	must(t, os.Chmod(c.dir, 0o755))
	program := c.path("ralock") // where other users can run it
	must(t, exec.Command("install", "-m", "755", binary, program).Run())
	web := c.clientAgent("web1", c.clientKey("web"), members...).serve("--socket-group", group)
	as := func(uid, command string, args ...string) []string {
		return append([]string{"--reuid", uid, "--regid", group, "--groups", group, program, command, "--socket", web.socket}, args...)
	}
	holder := c.spawn(nil, append([]string{"setpriv"}, as("54001", "run", "job", "--", "sleep", "600")...)...)
	eventually(t, "it holds", func() bool { return members[0].status().Held == 1 })
	execute("", "setpriv", as("54002", "break", "job")...).expect(t, 77, "key:web/54001 on web1")
	web.do("break", "--host", "web1", "job").expect(t, 0, "on web1")
	holder.wait().expect(t, 75)
}

func TestReleasedClientsUseAClientAgent(t *testing.T) {
	old, c := released(t)
	member := c.agent("n1").found(mediumLease).start().ready()
	web := c.clientAgent("web1", c.clientKey("web", "--prefix", "x"), member).serve()
	execute("", old.binary, "run", "--socket", web.socket, "x", "--", "sleep", "6").expect(t, 0)
	execute("", old.binary, "locks", "--socket", web.socket).expect(t, 0)
	if r := execute("", old.binary, "run", "--socket", web.socket, "y", "--", "true"); r.code == 0 || !strings.Contains(r.stderr, `start with "x"`) {
		t.Errorf("%+v", r)
	}
}
