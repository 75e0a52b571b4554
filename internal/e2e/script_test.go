package e2e

import (
	"os"
	"testing"
)

const clusterScript = "../../scripts/cluster.sh"

func TestDemo(t *testing.T) {
	t.Parallel()
	execute("", clusterScript, "demo").expect(t, 0, "went after", "12 of 12")
}

func TestClusterScript(t *testing.T) {
	dir := newCluster(t).path("cluster")
	script := func(args ...string) result {
		return execute("", "env", append([]string{"RALOCK_CLUSTER_DIR=" + dir, clusterScript}, args...)...)
	}
	t.Cleanup(func() { script("stop") })

	script("status").expect(t, 1, "no cluster")
	script("start", "2").expect(t, 0, "node2", dir+"/node1.sock")
	script("start").expect(t, 1, "already running")
	script("add").expect(t, 0, "node3 is ready")
	script("leave", "node1").expect(t, 0, "node1 has left")
	script("kill", "node1").expect(t, 1, "node2 node3")
	script("add", "node1").expect(t, 0, "node1 is ready")
	script("kill", "node3").expect(t, 0)
	script("logs").expect(t, 0, "node2")
	script("stop").expect(t, 0)
	if _, err := os.Stat(dir); err == nil {
		t.Error("stop left the directory")
	}
}
