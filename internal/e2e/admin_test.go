package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAMissingAdminGroupStopsTheAgent(t *testing.T) {
	a := newCluster(t).agent("n1").found(longLease).start("--admin-group", "no-such-group")
	a.wait().expect(t, 1, `no group "no-such-group"`, "--admin-group")
}

func TestOnlyAdministratorsChangeTheClusterOrBreakOthersLocks(t *testing.T) {
	if _, err := exec.LookPath("setpriv"); err != nil || os.Geteuid() != 0 {
		t.Skip("needs root and setpriv, to act as other users")
	}
	const users, admins = "54320", "54321"
	c := newCluster(t)
	must(t, os.Chmod(c.dir, 0o755))
	program := c.path("ralock") // where other users can run it
	must(t, exec.Command("install", "-m", "755", binary, program).Run())
	groups := []string{"--socket-group", users, "--admin-group", admins}
	one := c.agent("n1").found(longLease).start(groups...).ready()
	two := c.agent("n2").start(append(groups, "--join", one.address)...)
	settle(one, two)
	as := func(uid, gid, groups string, a *agent, command string, args ...string) []string {
		return append([]string{"--reuid", uid, "--regid", gid, "--groups", groups, program, command, "--socket", a.socket}, args...)
	}
	ann := func(command string, args ...string) result {
		return execute("", "setpriv", as("54001", users, users, one, command, args...)...)
	}
	read := func(uid string, a *agent) *process {
		before := strings.Count(one.do("locks").stdout, "held")
		p := c.spawn(nil, append([]string{"setpriv"}, as(uid, users, users, a, "run", "-s", "job", "--", "sleep", "600")...)...)
		eventually(t, "a reader enters", func() bool { return strings.Count(one.do("locks").stdout, "held") > before })
		return p
	}

	for _, order := range [][]string{{"leave"}, {"restart"}, {"force-leave", "n2"}, {"recover", "--yes"}, {"reconfigure", "--lease", "20s"}} {
		ann(order[0], order[1:]...).expect(t, 77, "only root", admins, "54001")
	}
	hers, his := read("54001", two), read("54002", one)
	ann("break", "job").expect(t, 77, "another user (54002 on n1)")
	if table := one.do("locks").expect(t, 0); strings.Count(table, "held") != 2 {
		t.Fatalf("a denied break took a lock:\n%s", table)
	}
	ann("break", "--host", "n2", "job").expect(t, 0, "on n2")
	hers.wait().expect(t, 75)
	two.logs(`"user":"54001","host":"n1"`)

	execute("", "setpriv", as("54003", users, admins, two, "break", "job")...).expect(t, 0, "on n1")
	his.wait().expect(t, 75)
	execute("", "setpriv", as("54004", admins, users, two, "reconfigure", "--lease", "40s")...).expect(t, 0)
	for _, a := range []*agent{one, two} {
		a.logs(`"act":"reconfigure lease=40s","user":"54004","host":"n2"`)
	}
}
