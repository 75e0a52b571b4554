package e2e

import (
	"fmt"
	"syscall"
	"testing"
)

func TestEveryHostIsReplacedUnderANewName(t *testing.T) {
	c, agents := startCluster(t, 3, longLease)
	for i := range agents {
		agents[i].stop()
		agents[i] = c.agent(fmt.Sprint("new", i)).join(agents[(i+1)%3])
		settle(agents...)
		agents[i].takesLock()
	}
	agents[0].sees("new0:active new1:active new2:active")
}

func TestMostOfAClusterStopsAtOnce(t *testing.T) {
	_, agents := startCluster(t, 12, longLease)
	holder, release := agents[11].hold("db")
	for _, wave := range []struct{ stop, voters int }{{6, 6}, {3, 5}} {
		stopping := agents[:wave.stop]
		agents = agents[wave.stop:]
		for _, a := range stopping {
			a.signal(syscall.SIGTERM)
		}
		for _, a := range stopping {
			a.wait().expect(t, 0)
		}
		agents[0].takesLock()
		eventually(t, fmt.Sprint(wave.voters, " voters are left"), func() bool { return agents[0].status().Members == wave.voters })
	}
	release()
	holder.wait().expect(t, 0)
}

func TestAStoppingAgentStaysWhileItsVoteIsNeeded(t *testing.T) {
	_, agents := startCluster(t, 3, longLease)
	n1, n2, n3 := agents[0], agents[1], agents[2]
	n2.stop()
	n3.signal(syscall.SIGTERM)
	n3.logs("staying to vote")
	n1.takesLock()
	n2.start()
	n3.wait().expect(t, 0)
	n1.takesLock()

	n2.signal(syscall.SIGTERM)
	n2.logs("staying to vote")
	n2.stop() // a second signal ends the wait
	n1.stop()
}

func TestAnAgentThatIsNotAdmittedDoesNotSayThatItCanStop(t *testing.T) {
	c := newCluster(t)
	a := c.agent("n2").join(c.agent("absent"))
	eventually(t, "the agent answers", func() bool { return a.status().Name != "" })
	a.do("status", "--can-stop").expect(t, 1, "not been admitted")
	a.stop()
}
