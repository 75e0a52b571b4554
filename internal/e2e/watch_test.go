package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/ralock/ralock/client"
)

func TestAWatcherFollowsAFailover(t *testing.T) {
	c, agents := startCluster(t, 3, shortLease)
	lead := func(a *agent) {
		c.spawn(nil, binary, "run", "--socket", a.socket, "--label", "at-"+a.name, "leader", "--", "sleep", "600")
	}
	watcher := c.spawn(nil, binary, "locks", "--socket", agents[2].socket, "--watch", "--json", "leader")
	watcher.logs(`{"locks":[],"silent":[]}`)
	lead(agents[0])
	watcher.logs("at-n1")
	lead(agents[1])
	agents[0].signal(syscall.SIGSTOP)
	watcher.logs("at-n2")
	for line := range strings.Lines(watcher.output()) {
		var l client.Listing
		if err := json.Unmarshal([]byte(line), &l); err != nil || len(l.Locks) > 0 && len(l.Locks[0].Holders) != 1 {
			t.Errorf("%v: %s", err, line)
		}
	}
}

func TestASilentMemberFailsAListingAndDelaysNoNews(t *testing.T) {
	c, agents := startCluster(t, 3, "5m") // so that it stays a member
	_, release := agents[1].hold("job")
	agents[0].kill()
	agents[2].do("locks").expect(t, 69, "job", "no answer from n1")
	watcher := c.spawn(nil, binary, "locks", "--socket", agents[2].socket, "--watch", "--json")
	watcher.logs(`"name":"job"`)
	release()
	watcher.logs(`{"locks":[],"silent":["n1"]}`)
}

func TestAReleasedAgentIsNotAskedWhatItWouldMisread(t *testing.T) {
	old, c := released(t)
	a := old.startAgents(c, 1, longLease)[0]
	holder, _ := a.hold("deploy")
	a.hold("backup")
	if table := a.do("locks", "--prefix", "dep").expect(t, 0, "deploy"); strings.Contains(table, "backup") {
		t.Errorf("the prefix was ignored:\n%s", table)
	}
	a.do("locks", "--watch").expect(t, 1, "too old")
	a.do("break", "--host", "elsewhere", "deploy").expect(t, 1, "too old")
	a.do("locks", "deploy").expect(t, 0, "held")
	a.do("break", "deploy").expect(t, 0, "Took")
	holder.wait().expect(t, 75)
}
