package e2e

import (
	"os"
	"syscall"
	"testing"
)

const copied = 78

func TestClonedDirectoryStaysRefused(t *testing.T) {
	c, agents := startCluster(t, 3, longLease)
	n3, clone := agents[2], c.agent("n3")
	n3.signal(syscall.SIGSTOP) // no write may come in the middle of the copy
	must(t, os.CopyFS(clone.dataDir, os.DirFS(n3.dataDir)))
	n3.signal(syscall.SIGCONT)
	settle(agents...)
	clone.start().wait().expect(t, copied, "data directory")
	settle(agents...)
	n3.takesLock()

	n3.stop()
	clone.start().wait().expect(t, copied, "wipe "+clone.dataDir)
	n3.start()
	settle(agents...)
}

func TestRestoredDirectoryStaysRefused(t *testing.T) {
	c, agents := startCluster(t, 3, longLease)
	n3, backup := agents[2], c.path("backup")
	n3.stop()
	must(t, os.CopyFS(backup, os.DirFS(n3.dataDir)))
	n3.start()
	settle(agents...)
	n3.stop()

	must(t, os.RemoveAll(n3.dataDir))
	must(t, os.Rename(backup, n3.dataDir))
	for range 4 {
		n3.start().wait().expect(t, copied, "data directory")
	}
	agents[0].takesLock()

	must(t, os.RemoveAll(n3.dataDir))
	n3.join(agents[0])
	settle(agents...)
}
