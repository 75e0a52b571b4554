package e2e

import (
	"syscall"
	"testing"
)

func TestAWatcherWhoseAgentFreezesSaysSoAndCarriesOn(t *testing.T) {
	_, agents := startCluster(t, 1, longLease)
	a := agents[0]
	_, release := a.hold("lead")
	watcher := a.spawn(nil, binary, "locks", "--socket", a.socket, "--watch", "--json", "lead")
	watcher.logs(`"host":"n1"`)
	a.signal(syscall.SIGSTOP)
	watcher.logs(`"silent":["n1"]`)
	a.signal(syscall.SIGCONT)
	release()
	watcher.logs(`"locks":[]`)
}
