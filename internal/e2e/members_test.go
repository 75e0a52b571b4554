package e2e

import (
	"os"
	"testing"
)

func TestLeave(t *testing.T) {
	_, agents := startCluster(t, 2, longLease)
	n1, n2 := agents[0], agents[1]
	holder, _ := n2.hold("db")
	n2.do("leave", "--timeout", "0.1").expect(t, 0, "n2 has left")
	holder.wait().expect(t, 75)
	n2.wait().expect(t, 0)
	n1.sees("n1:active")
	n1.do("leave").expect(t, 1, "last member")
	n1.takesLock()
	settle(n1, n2.join(n1))
}

func TestForceLeaveAndCanStop(t *testing.T) {
	_, agents := startCluster(t, 3, shortLease)
	n1, n3 := agents[0], agents[2]
	n1.do("status", "--can-stop").expect(t, 0)
	n1.do("force-leave", "n3").expect(t, 1, "active")
	n1.do("force-leave", "n9").expect(t, 1, "n9")

	n3.kill()
	n1.sees("n1:active n2:active n3:down")
	n1.do("status", "--can-stop").expect(t, 1, "no majority")
	n1.do("force-leave", "n3").expect(t, 0)
	n1.sees("n1:active n2:active")
	n1.takesLock()

	n3.start() // it still has its state, and returns by itself
	settle(agents...)
	n3.takesLock()
}

func TestRecover(t *testing.T) {
	c, agents := startCluster(t, 3, shortLease)
	n1, n2, n3 := agents[0], agents[1], agents[2]
	n2.takesLock()
	n1.do("recover").expect(t, 1, "majority")
	n1.do("recover", "--yes").expect(t, 1, "majority")

	n2.kill()
	n3.kill()
	eventually(t, "n1 misses both", func() bool { s := n1.status(); return !s.Ready && len(s.WaitingFor) == 2 })
	n1.do("status").expect(t, 69, "n2, n3", "1 of 3 active")
	n1.sees("n1:active n2:silent n3:silent")
	n1.do("recover").expect(t, 1, "n2, n3", "nothing was changed")
	execute("yes\n", binary, "recover", "--socket", n1.socket).expect(t, 0, "The cluster is now n1.")
	n1.takesLock()

	n4 := c.agent("n4").join(n1)
	settle(n1, n4)
	settle(n1, n4, n2.start())
	n2.takesLock()
}

func TestReconfigure(t *testing.T) {
	_, agents := startCluster(t, 3, longLease)
	holder, release := agents[1].hold("db")
	agents[0].do("reconfigure", "--lease", "20s").expect(t, 1, "lock")
	release()
	holder.wait().expect(t, 0)

	for _, algorithm := range []string{"central", "ra"} {
		agents[2].takesLock()
		agents[0].do("reconfigure", "--lease", "20s", "--algorithm", algorithm).expect(t, 0, "20s", algorithm)
		settle(agents...)
		if s := agents[2].status(); s.Lease != 20 || s.Algorithm != algorithm {
			t.Errorf("n3 has %+v", s)
		}
		agents[1].takesLock()
	}
}

func TestWholeClusterCrashes(t *testing.T) {
	_, agents := startCluster(t, 3, shortLease)
	agents[0].takesLock()
	for _, a := range agents {
		a.kill()
	}
	for _, a := range agents {
		a.keyFile = "" // like --join, needed only the first time
		a.start()
	}
	settle(agents...)
	agents[1].takesLock()
}

func TestWipedDiskRejoins(t *testing.T) {
	_, agents := startCluster(t, 3, shortLease)
	n1, n2 := agents[0], agents[1]
	n1.takesLock()
	n1.kill()
	must(t, os.RemoveAll(n1.dataDir))
	n1.start().wait().expect(t, 1, "--join") // even the founder starts no second cluster
	n2.sees("n1:down n2:active n3:active")
	n1.join(n2)
	settle(agents...)
	n2.sees("n1:active n2:active n3:active")
	n1.takesLock()
}

// The procedure of docs/operating.md.
func TestKeyReplacement(t *testing.T) {
	c, agents := startCluster(t, 3, longLease)
	oldKey, newKey := read(c.key), ralock("keygen").expect(t, 0)
	for _, keys := range []string{oldKey + newKey, newKey + oldKey, newKey} {
		for _, a := range agents {
			write(t, a.dataDir+"/cluster.key", keys)
			a.do("status", "--can-stop").expect(t, 0)
			a.stop()
			a.keyFile = ""
			a.start()
			settle(agents...)
			a.takesLock()
		}
	}
	n4 := c.agent("n4")
	n4.join(agents[0]).wait().expect(t, 1, "key")
	write(t, c.key, newKey)
	n4.join(agents[0]).ready()
}
