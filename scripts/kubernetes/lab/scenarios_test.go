//go:build linux

package lab

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestFoundingWithSlowDNS(t *testing.T) {
	c := newCluster(t)
	// Everything is applied at once, and DNS learns of the members out of order.
	job, agent := c.startCronJob(), c.startClientAgent()
	for i, lag := range []int{20, 2, 10} {
		c.dns.setPace(pace{lag: seconds(lag), delay: 500 * time.Millisecond})
		p := c.startMember(i, c.newAddress())
		p.awaitLiving("is alive without a cluster", func() bool { return p.passes(p.container.LivenessProbe) })
	}
	c.awaitWhole()
	agent.awaitReady()
	job.awaitWork()
	job.finish()

	again := c.startCronJob()
	again.finish()
	if again.hasWorked() {
		t.Error("a second pod of the day's job started its command")
	}
}

// As `docker run` has it: no volumes, and no user or paths but the image's.
func TestImageAlone(t *testing.T) {
	c := newCluster(t)
	c.members = c.members[:1]
	key := c.secrets["cluster-key"]
	must(t, os.WriteFile(filepath.Join(c.image.root, key.file), key.text, 0o644))
	c.members[0] = c.startPod("alone", "default", c.newAddress(), podSpec{Containers: []containerSpec{{
		Image: "ralock", Args: []string{"agent", "--join=127.0.0.1", "--bootstrap-expect=1", "--key-file=/" + key.file},
	}}})
	p := c.members[0]
	p.awaitLiving("can grant locks", func() bool { return p.exec(t.Context(), "ralock", "status").Run() == nil })
	c.ralock(0, "acquire", "durable")
}

func TestRollingUpdate(t *testing.T) {
	c := newBusyCluster(t)
	c.dns.setPace(pace{lag: 30 * time.Second})
	for i, old := range slices.Backward(c.members) {
		if status := old.delete(); status != 0 {
			t.Errorf("%s exited with %d", old.name, status)
		}
		time.Sleep(podStart)
		c.startMember(i, c.newAddress()).awaitReady()
		time.Sleep(seconds(c.set.Spec.MinReadySeconds))
	}
	c.checkNothingWasLost()
}

func TestClientAgentUpdate(t *testing.T) {
	c := newBusyCluster(t)
	c.agent.delete()
	time.Sleep(longestOutage)
	c.startClientAgent().awaitReady()
	c.checkNothingWasLost()
}

func TestEachReturnsAtANewAddress(t *testing.T) {
	c := newBusyCluster(t)
	for i, old := range c.members {
		old.vanish()
		time.Sleep(podStart)
		c.startMember(i, c.newAddress())
		c.awaitWhole()
	}
	c.checkNothingWasLost()
}

func TestAllReturnAtNewAddresses(t *testing.T) {
	c := newBusyCluster(t)
	c.replaceAll(c.newAddress(), c.newAddress(), c.newAddress())
	c.checkNothingWasLost()
}

func TestAllReturnAtEachOthersAddresses(t *testing.T) {
	c := newBusyCluster(t)
	c.replaceAll(c.members[1].ip, c.members[2].ip, c.members[0].ip)
	c.checkNothingWasLost()
}

func TestEachLosesItsVolume(t *testing.T) {
	c := newBusyCluster(t)
	for i, old := range c.members {
		old.vanish()
		must(t, os.RemoveAll(c.claimOf(old.name)))
		time.Sleep(podStart)
		c.startMember(i, c.newAddress())
		c.awaitWhole()
	}
	c.checkNothingWasLost()
}

func TestTwoLoseTheirVolumes(t *testing.T) {
	c := newBusyCluster(t)
	for _, old := range c.members[1:] {
		old.vanish()
		must(t, os.RemoveAll(c.claimOf(old.name)))
	}
	c.startMember(1, c.newAddress())
	c.startMember(2, c.newAddress())
	if status := c.job.status(); status != 75 {
		t.Errorf("the job exited with %d:\n%s", status, c.job.log())
	}
	c.ralock(0, "recover", "--yes")
	c.checkSameCluster()
}

func TestGrowingAndShrinking(t *testing.T) {
	c := newBusyCluster(t)
	c.members = append(c.members, nil, nil)
	c.startMember(3, c.newAddress())
	c.startMember(4, c.newAddress())
	c.awaitWhole()
	for _, i := range []int{4, 3} {
		c.members[i].delete()
		c.ralock(0, "force-leave", c.members[i].name)
		c.members = c.members[:i]
		c.awaitWhole()
	}
	c.checkNothingWasLost()
}

// An autoscaling group replaces a host with one of another name and an empty disk.
func TestEachIsReplaced(t *testing.T) {
	c := newBusyCluster(t)
	c.set.Metadata.Name = "replacement"
	for i, old := range c.members {
		old.delete()
		c.startMember(i, c.newAddress())
		c.awaitWhole()
	}
	c.checkNothingWasLost()
}

// Holders may find nowhere to move, and be stopped when the drain times out.
func TestAllAreDeletedAtOnce(t *testing.T) {
	c := newBusyCluster(t)
	for _, old := range c.members {
		must(t, old.command.Process.Signal(syscall.SIGTERM))
	}
	for i, old := range c.members {
		old.awaitStop()
		c.startMember(i, c.newAddress())
	}
	c.checkSameCluster()
	if c.rival.hasWorked() && !c.job.hasExited() {
		t.Error("the rival and the job are both at work")
	}
}

// A node that dies may take a DNS server with it.
func TestMemberDiesWhileDNSIsDown(t *testing.T) {
	c := newBusyCluster(t)
	i := c.memberWithMostHolders()
	c.dns.setPace(pace{down: true})
	c.members[i].vanish()
	c.outwaitLease()
	c.dns.setPace(pace{})
	c.startMember(i, c.newAddress())
	c.checkNothingWasLost()
}

// As process 1, `run` gets only the signals that it handles, and cannot die of one.
func TestDeletedJobFreesItsLock(t *testing.T) {
	c := newBusyCluster(t)
	if status := c.job.delete(); status != 128+15 {
		t.Errorf("the job exited with %d:\n%s", status, c.job.log())
	}
	c.rival.awaitWork()
}

const (
	podStart      = 3 * time.Second  // stands for the time that Kubernetes takes to replace a pod
	longestOutage = 15 * time.Second // that docs/kubernetes.md lets holders expect to survive
)

// busyCluster has a holder of each kind, and a waiter.
type busyCluster struct {
	*cluster
	id         string
	lease      time.Duration
	agent      *pod
	job, rival *pod // the CronJob, and one who waits for its lock
	socketUser *pod
}

func newBusyCluster(t *testing.T) *busyCluster {
	c := &busyCluster{cluster: newCluster(t)}
	for i := range c.members {
		c.startMember(i, c.newAddress())
	}
	c.id, c.lease = c.awaitWhole(), time.Duration(c.statusOf(0).Lease*float64(time.Second))
	c.agent, c.job = c.startClientAgent(), c.startCronJob()
	c.agent.awaitReady()
	c.job.awaitWork()
	c.socketUser, c.rival = c.startSocketUser("socket-user", "other"), c.startSocketUser("rival", "report")
	c.socketUser.awaitWork()
	c.rival.awaitLiving("is in line", func() bool { return c.statusOf(0).Waiting+c.statusOf(1).Waiting+c.statusOf(2).Waiting > 0 })
	c.ralock(0, "acquire", "--owner", "me", "durable")
	c.dns.setPace(pace{lag: 5 * time.Second})
	return c
}

func (c *busyCluster) replaceAll(ips ...string) {
	for _, old := range c.members {
		old.vanish()
	}
	time.Sleep(podStart)
	c.dns.setPace(pace{lag: longestOutage - podStart})
	for i, ip := range ips {
		c.startMember(i, ip)
	}
}

func (c *busyCluster) memberWithMostHolders() (best int) {
	most := 0
	for i := range c.members {
		if held := c.statusOf(i).Held; held > most {
			best, most = i, held
		}
	}
	return best
}

// outwaitLease gives a holder that has gone astray the time to lose its lock.
func (c *busyCluster) outwaitLease() { time.Sleep(c.lease * 12 / 10) }

// checkSameCluster expects a cluster that works, with its old id and its durable hold.
func (c *busyCluster) checkSameCluster() {
	c.t.Helper()
	if id := c.awaitWhole(); id != c.id {
		c.t.Fatalf("the cluster was %s, and is now %s", c.id, id)
	}
	c.ralock(0, "renew", "--owner", "me", "durable")
	c.startSocketUser("latecomer", "fresh").awaitWork()
}

func (c *busyCluster) checkNothingWasLost() {
	t := c.t
	t.Helper()
	c.checkSameCluster()
	c.outwaitLease()
	if c.rival.hasWorked() {
		t.Fatalf("the rival got the job's lock; the job's log:\n%s", c.job.log())
	}
	c.socketUser.finish()
	c.job.finish()
	c.rival.awaitWork()
}
