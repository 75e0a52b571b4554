package e2e

import (
	"net"
	"os"
	"strings"
	"testing"
)

// Each message must name the cause and the next step.

func TestNoAgent(t *testing.T) {
	a := newCluster(t).agent("n1")
	a.do("run", "x", "true").expect(t, 69, "no agent is listening at "+a.socket, "ralock agent")
}

func TestNoCluster(t *testing.T) {
	newCluster(t).agent("n1").start().wait().expect(t, 1, "ralock init", "--join")
}

func TestPortInUse(t *testing.T) {
	a := newCluster(t).agent("n1").found(longLease)
	l, err := net.Listen("tcp", a.address)
	must(t, err)
	defer l.Close()
	a.start().wait().expect(t, 1, a.address, "in use", "--bind")
	a.address = "127.0.0.1:0"
	a.start("--http", l.Addr().String()).wait().expect(t, 1, "in use", "--http")
}

func TestDataDirectoryAndSocketInUse(t *testing.T) {
	c, agents := startCluster(t, 1, longLease)
	second := c.agent("n1")
	second.dataDir = agents[0].dataDir
	second.start().wait().expect(t, 1, second.dataDir, "another agent", "--data-dir")

	third := c.agent("n3").found(longLease)
	third.socket = agents[0].socket
	third.start().wait().expect(t, 1, third.socket, "--socket")
	agents[0].takesLock()
}

func TestWrongKey(t *testing.T) {
	c, agents := startCluster(t, 1, longLease)
	stranger := c.agent("n2")
	stranger.keyFile = c.path("wrong")
	write(t, stranger.keyFile, ralock("keygen").expect(t, 0))
	stranger.join(agents[0]).wait().expect(t, 1, "key", "--key-file")
	agents[0].sees("n1:active")
	for _, file := range []string{c.key, stranger.keyFile} {
		if strings.Contains(stranger.output()+agents[0].output(), strings.TrimSpace(read(file))) {
			t.Error("a key is in a log")
		}
	}

	stranger.keyFile = c.key // the mistake leaves nothing behind
	settle(agents[0], stranger.join(agents[0]))
}

func TestTakenName(t *testing.T) {
	c, agents := startCluster(t, 2, longLease)
	c.agent("n2").join(agents[0]).wait().expect(t, 1, "n2", "--name")
	settle(agents...)
}

func TestInitTwice(t *testing.T) {
	c, agents := startCluster(t, 2, longLease)
	ralock("init", "--data-dir", c.agent("n3").found(longLease).dataDir).expect(t, 1, "already")
	c.agent("n4").found(longLease).join(agents[0]).wait().expect(t, 1, "init", "twice")
	settle(agents...)
}

func TestInitMakesAPrivateKey(t *testing.T) {
	c := newCluster(t)
	key := c.path("data/cluster.key")
	out := ralock("init", "--data-dir", c.path("data")).expect(t, 0, "ralock agent --data-dir "+c.path("data"), key)
	info, err := os.Stat(key)
	must(t, err)
	if info.Mode().Perm() != 0o600 || strings.Contains(out, strings.TrimSpace(read(key))) {
		t.Errorf("the key has mode %v, and init printed\n%s", info.Mode(), out)
	}
}

func TestBadConfig(t *testing.T) {
	c := newCluster(t)
	write(t, c.path("ralock.toml"), "\nbnid = 'x'\n")
	c.agent("n1").start("--config", c.path("ralock.toml")).wait().expect(t, 64, "line 2", "bnid")
}
