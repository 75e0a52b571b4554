package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func (a *agent) ledgerFile() string { return a.dataDir + "/ledger.db" }

func TestAMemberWithABadLedgerSaysHowToComeBack(t *testing.T) {
	_, n := startCluster(t, 3, shortLease)
	n[2].do("acquire", "db", "--owner", "ann").expect(t, 0)
	n[2].stop()
	must(t, os.Truncate(n[2].ledgerFile(), 5000)) // a later cut may leave a small table whole
	n[2].start().wait().expect(t, 1, "ledger.db is damaged", "--join")
	must(t, os.Remove(n[2].ledgerFile()))
	n[2].start().wait().expect(t, 1, "ledger.db is missing", "state.json")

	must(t, os.Remove(n[2].dataDir+"/state.json"))
	settle(n[0], n[1], n[2].join(n[0]))
	n[2].do("run", "-n", "db", "true").expect(t, 1)
	n[2].do("locks").expect(t, 0, "ann")
}

func TestARestartMendsTheLedgerFirst(t *testing.T) {
	_, n := startCluster(t, 1, shortLease)
	n[0].do("acquire", "db", "--owner", "ann").expect(t, 0)
	must(t, os.Remove(n[0].ledgerFile()))
	n[0].do("restart").expect(t, 0)
	n[0].ready().do("locks").expect(t, 0, "ann")
}

func TestRecoverListsWhatItKept(t *testing.T) {
	_, n := startCluster(t, 3, shortLease)
	n[1].do("acquire", "db", "--owner", "ann").expect(t, 0)
	n[2].do("run", "--hold-on-failure", "job", "false").expect(t, 1)
	n[1].kill()
	n[2].kill()
	eventually(t, "n1 misses both", func() bool { s := n[0].status(); return !s.Ready && len(s.WaitingFor) == 2 })
	n[0].do("break", "db").expect(t, 69, "stands: no majority")
	n[0].do("recover", "--yes").expect(t, 0, "Holds kept: 2.", "ann", "hold-on-failure")
	n[0].do("run", "-n", "job", "true").expect(t, 1)
}

func TestOrdinaryLocksNeedNoDisk(t *testing.T) {
	if _, err := exec.LookPath("prlimit"); err != nil {
		t.Skip("needs prlimit, to fill the disks")
	}
	_, n := startCluster(t, 3, shortLease)
	limitFiles := func(bytes string) {
		for _, a := range n {
			execute("", "prlimit", "--pid", fmt.Sprint(a.Pid()), "--fsize="+bytes+":").expect(t, 0)
		}
	}
	n[0].do("acquire", "old", "--owner", "ann").expect(t, 0)
	limitFiles("0")
	n[0].do("acquire", "new", "--owner", "bob").expect(t, 69, "disk")
	for _, a := range n {
		a.takesLock()
		a.do("run", "-n", "old", "true").expect(t, 1)
		a.do("status").expect(t, 0, "Ledger disk", "cannot write")
	}
	if listed := n[1].do("locks", "new").expect(t, 0, "pending"); strings.Contains(listed, "waiting") {
		t.Errorf("the write is listed twice:\n%s", listed)
	}

	limitFiles("unlimited")
	for _, a := range n {
		eventually(t, a.name+" writes again", func() bool { s := a.status(); return s.Ledger.Error == "" && len(s.FailingDisks) == 0 })
	}
	n[1].do("acquire", "new", "--owner", "bob").expect(t, 0)
}
