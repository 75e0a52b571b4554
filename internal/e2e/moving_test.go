package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/client"
)

// guest is a host that is no member, with a client key.
type guest struct {
	*cluster
	servers []string
	keyFile string
}

func (c *cluster) guest(members []*agent, keygenFlags ...string) guest {
	g := guest{cluster: c, keyFile: c.path("client-" + freePort() + ".pem")}
	write(c.t, g.keyFile, ralock(append([]string{"keygen", "--client", "ci", "--key-file", c.key}, keygenFlags...)...).expect(c.t, 0))
	for _, a := range members {
		g.servers = append(g.servers, a.address)
	}
	return g
}

func (g guest) flags() []string {
	return []string{"--server", strings.Join(g.servers, ","), "--key-file", g.keyFile}
}

func (g guest) do(command string, args ...string) result {
	return ralock(slices.Concat([]string{command}, g.flags(), args)...)
}

// dialUntil returns a client that knows every server, and has happened on the given one.
func (g guest) dialUntil(a *agent) (conn *client.Client) {
	eventually(g.t, "a client reaches "+a.name, func() bool {
		if conn != nil {
			conn.Close()
		}
		var err error
		conn, err = client.DialServers(g.t.Context(), g.servers, g.keyFile)
		must(g.t, err)
		status, err := conn.Status(g.t.Context())
		return err == nil && status.Name == a.name
	})
	g.t.Cleanup(func() { conn.Close() })
	return conn
}

// forEachFailure runs a test on a cluster of three, with each way in which a member fails.
func forEachFailure(t *testing.T, test func(t *testing.T, g guest, agents []*agent, how syscall.Signal)) {
	t.Parallel()
	for name, how := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP, "stopped": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			c, agents := startCluster(t, 3, resumeLease)
			test(t, c.guest(agents), agents, how)
		})
	}
}

// The jobs spread over the members, so one that has a job is chosen to fail.
func TestRemoteHoldersOutliveTheirMember(t *testing.T) {
	forEachFailure(t, func(t *testing.T, g guest, agents []*agent, how syscall.Signal) {
		held := g.runEveryKind(g.flags()...)
		at := slices.IndexFunc(agents, func(a *agent) bool { return a.status().Held > 0 })
		held.lockEveryKind(g.dialUntil(agents[at]))
		held.outlive(agents[(at+1)%3], func() { agents[at].signal(how) })
	})
}

func TestAnIdleClientAndAWatchGoOnElsewhere(t *testing.T) {
	forEachFailure(t, func(t *testing.T, g guest, agents []*agent, how syscall.Signal) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		locker, asker, breaker, watcher := g.dialUntil(agents[0]), g.dialUntil(agents[0]), g.dialUntil(agents[0]), g.dialUntil(agents[0])
		failed := false
		for listing, err := range watcher.Watch(ctx, client.Filter{Name: "job"}) {
			must(t, err)
			if len(listing.Locks) > 0 {
				break
			}
			if !failed {
				failed = true
				agents[0].signal(how)
				agents[1].sawGo("n1")
				_, err := locker.TryLock(ctx, "job")
				must(t, err)
			}
		}
		_, err := asker.Status(ctx)
		must(t, err)
		if _, err := breaker.Break(ctx, "job"); err != nil && !errors.As(err, new(*client.SilentError)) {
			t.Error(err)
		}
	})
}

// sawGo waits until a member is no longer active.
func (a *agent) sawGo(name string) {
	eventually(a.t, name+" has gone", func() bool {
		return slices.ContainsFunc(ask[[]client.Member](a, "members"), func(m client.Member) bool { return m.Name == name && m.State != "active" })
	})
}

func TestCommandsWithServers(t *testing.T) {
	c, agents := startCluster(t, 1, longLease)
	a, g := agents[0], c.guest(agents, "--prefix", "ci/")
	g.do("run", "ci/job", "printenv", "RALOCK_TOKEN").expect(t, 0)
	g.do("status").expect(t, 0, "n1")
	g.do("run", "other", "true").expect(t, 77, "ci/")
	g.do("leave").expect(t, 77)
	g.do("locks", "--socket", a.socket).expect(t, 64, "do not go together")
	a.do("locks", "--key-file", g.keyFile).expect(t, 64, "goes with --server")

	variables := []string{"RALOCK_SERVER=" + a.address, "RALOCK_KEY_FILE=" + g.keyFile, "RALOCK_SOCKET=" + c.path("none")}
	c.spawn(variables, binary, "members").wait().expect(t, 0, "n1")
	c.spawn(variables, binary, "run", "ci/job", binary, "run", "ci/job", "true").wait().expect(t, 64, "nested")
	c.spawn(variables, binary, "run", "ci/job", binary, "run", "--socket", a.socket, "ci/job", "true").wait().expect(t, 64, "nested")
	c.spawn(variables, binary, "run", "--socket", a.socket, "ci/job", binary, "run", "ci/job", "true").wait().expect(t, 64, "nested")

	stranger, keyless, astray := g, g, g
	stranger.keyFile, keyless.keyFile, astray.servers = c.path("other.key"), c.path("none"), []string{"127.0.0.1:" + freePort()}
	write(t, stranger.keyFile, ralock("keygen").expect(t, 0))
	for _, words := range [][]string{{"run", "ci/job", "true"}, {"locks"}, {"bench"}} {
		stranger.do(words[0], words[1:]...).expect(t, 77, "key")
		keyless.do(words[0], words[1:]...).expect(t, 64, "cannot read the client key")
		astray.do(words[0], words[1:]...).expect(t, 69, astray.servers[0])
	}
}
