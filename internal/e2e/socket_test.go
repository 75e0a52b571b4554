package e2e

import (
	"os/exec"
	"strconv"
	"testing"
)

// user is someone other than root, on a host whose /run and /tmp are its own.
type user struct {
	*cluster
	host string // the pid of a process in its mount namespace
}

const userID = "54321"

func newUser(t *testing.T) user {
	if exec.Command("unshare", "--mount", "setpriv", "--reuid", userID, "nsenter", "--version").Run() != nil {
		t.Skip("needs root, mount namespaces and util-linux")
	}
	c := newCluster(t)
	host := c.spawn(nil, "unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs -o mode=755 run /run
		install "$0" /run/ralock-binary
		mount -t tmpfs tmp /tmp
		install -d -m 755 /run/user
		install -d -o "$1" /run/user/"$1" /run/elsewhere /run/home
		echo ready
		exec sleep 600`, binary, userID)
	host.logs("ready")
	return user{c, strconv.Itoa(host.cmd.Process.Pid)}
}

// command returns the words that run ralock as the user, with as few variables as under cron.
func (u user) command(runtimeDir string, args ...string) []string {
	return append([]string{
		"nsenter", "--mount", "--target", u.host, "setpriv", "--reuid", userID, "--regid", userID, "--clear-groups",
		"env", "-i", "PATH=/usr/bin:/bin", "HOME=/run/home", "XDG_RUNTIME_DIR=" + runtimeDir, "/run/ralock-binary",
	}, args...)
}

func (u user) do(runtimeDir string, args ...string) result {
	words := u.command(runtimeDir, args...)
	return execute("", words[0], words[1:]...)
}

func TestCronFindsAnAgentStartedByHand(t *testing.T) {
	for name, runtimeDir := range map[string]string{"usual": "/run/user/" + userID, "elsewhere": "/run/elsewhere"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.do(runtimeDir, "init", "--lease", longLease).expect(t, 0)
			u.spawn(nil, u.command(runtimeDir, "agent", "--bind", "127.0.0.1:0")...)
			eventually(t, "the agent is ready", func() bool { return u.do(runtimeDir, "status").code == 0 })
			u.do("", "run", "x", "--", "echo", "from cron").expect(t, 0, "from cron")

			// The last logout takes the directory away, and the user cannot make it again.
			execute("", "nsenter", "--mount", "--target", u.host, "mv", runtimeDir, "/run/removed").expect(t, 0)
			u.do("", "run", "x", "--", "echo", "from cron").expect(t, 0, "from cron")
		})
	}
}

func TestSocketGroupOfOtherUsers(t *testing.T) {
	u := newUser(t)
	u.do("", "init").expect(t, 0)
	u.do("", "agent", "--bind", "127.0.0.1:0", "--socket-group", "root").expect(t, 1, "user is not in it", "another --socket-group")
}
