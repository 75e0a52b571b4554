package e2e

import (
	bin "encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests run the recipes of docs/recipes.md.

// onNight returns a variable under which the local time is noon, some days from now.
// Periods of a day follow the local clock, so the tests need not wait for them.
func (c *cluster) onNight(night int) string {
	offset := time.Duration(night)*24*time.Hour + 12*time.Hour - testsBegan.Sub(testsBegan.Truncate(24*time.Hour))
	zone := append([]byte("TZif"), make([]byte, 32)...)
	for _, number := range []int32{1, 4, int32(offset / time.Second)} { // one type, and the bytes of its name
		zone = bin.BigEndian.AppendUint32(zone, uint32(number))
	}
	path := c.path(fmt.Sprint("zone", night))
	if read(path) == "" {
		write(c.t, path, string(zone)+"\x00\x00ZZZ\x00")
	}
	return "TZ=" + path
}

var testsBegan = time.Now()

// runs starts a script on the agent's host, in the cluster's directory.
func (a *agent) runs(script string, env ...string) *process {
	a.t.Helper()
	env = append(env, "RALOCK_SOCKET="+a.socket, "HOST="+a.name, "SHELL=/bin/sh", "PATH="+strings.TrimSuffix(binary, "/ralock")+":"+os.Getenv("PATH"))
	return a.spawn(env, "sh", "-c", "cd "+a.dir+"\n"+script)
}

// crash kills an agent along with some of its host's processes.
func (a *agent) crash(others ...*process) {
	a.kill()
	for _, p := range others {
		_ = p.SignalGroup(syscall.SIGKILL)
	}
}

func (c *cluster) words(file string) []string { return strings.Fields(read(c.path(file))) }

func (c *cluster) awaitWords(file string, count int) []string {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has %d words", file, count), func() bool { return len(c.words(file)) >= count })
	return c.words(file)
}

func named(agents []*agent, name string) *agent {
	return agents[slices.IndexFunc(agents, func(a *agent) bool { return a.name == name })]
}

// slowJob notes its host in a file, and works for as long as the file "slow" exists.
const slowJob = `-c 'echo $HOST >>"$LOG"; while [ -e slow ]; do sleep 0.05; done'`

func TestRecipeCron(t *testing.T) {
	c, n := startCluster(t, 5, shortLease)
	tick := func(night int) (runs []*process) {
		for _, a := range n {
			runs = append(runs, a.runs("ralock run -n -E 0 --once-per 1d report "+slowJob, c.onNight(night), fmt.Sprint("LOG=night", night)))
		}
		return runs
	}
	// It returns all that cron would have mailed.
	ranOnce := func(night int) (mail string) {
		t.Helper()
		for _, run := range tick(night) {
			mail += run.wait().stderr
		}
		if hosts := c.words(fmt.Sprint("night", night)); len(hosts) != 1 {
			t.Fatalf("on night %d it ran on %q\n%s", night, hosts, mail)
		}
		return mail
	}
	quietly := func(night int) {
		t.Helper()
		if mail := ranOnce(night); mail != "" {
			t.Fatalf("night %d: %s", night, mail)
		}
	}

	// The winner's agent restarts, and hosts with slow clocks come late.
	quietly(0)
	winner := named(n, c.words("night0")[0])
	winner.stop()
	winner.start()
	settle(n...)
	quietly(0)

	// Clocks that are a year out suppress nothing.
	quietly(366)
	quietly(-364)
	quietly(1)
	powerCut(n...)
	quietly(1)

	// The winner dies in the middle of the job.
	write(t, c.path("slow"), "")
	runs := tick(2)
	winner = named(n, c.awaitWords("night2", 1)[0])
	winner.crash(runs[slices.Index(n, winner)])
	must(t, os.Remove(c.path("slow")))
	winner.start()
	settle(n...)
	n[0].do("run", "-w", "1m", "report", "true").expect(t, 0)
	if mail := ranOnce(2); !strings.Contains(mail, "has not succeeded") {
		t.Errorf("nobody hears of the failure: %q", mail)
	}
	eventually(t, "the death is on record", func() bool { return strings.Contains(n[0].outcomes("report"), winner.name+":lost") })
	quietly(3)
}

func TestRecipeJobOutlastsItsPeriod(t *testing.T) {
	c, n := startCluster(t, 2, longLease)
	write(t, c.path("slow"), "")
	first := n[0].runs("ralock run -n --once-per 1d report "+slowJob, c.onNight(0), "LOG=log")
	c.awaitWords("log", 1)
	const try = "ralock run -n -E 0 --once-per 1d report " + slowJob
	if said := n[1].runs(try, c.onNight(0), "LOG=log").wait(); said.code != 0 || said.stderr != "" {
		t.Errorf("in the same period: %+v", said)
	}
	n[1].runs(try, c.onNight(1), "LOG=log").wait().expect(t, 0, "not started")
	second := n[1].runs("ralock run -w 1m --once-per 1d report "+slowJob, c.onNight(1), "LOG=log")
	must(t, os.Remove(c.path("slow")))
	first.wait().expect(t, 0)
	second.wait().expect(t, 0)
	for night := range 2 {
		n[0].runs(try, c.onNight(night), "LOG=log").wait().expect(t, 0)
	}
	if got := c.words("log"); !slices.Equal(got, []string{"n1", "n2"}) {
		t.Errorf("it ran on %q", got)
	}
}

func TestRecipeAnotherHostTakesOver(t *testing.T) {
	c, n := startCluster(t, 5, shortLease)
	// The first start hangs until its host dies, the second fails, and the third succeeds.
	const job = `ralock run -w 1m --once-per 1d --attempts 3 report -c '
		echo $HOST >>log; case $(($(wc -l <log))) in 1) sleep 60 ;; 2) exit 9 ;; esac'`
	runs := map[string]*process{}
	for _, a := range n {
		runs[a.name] = a.runs(job, c.onNight(0))
	}
	first := c.awaitWords("log", 1)[0]
	named(n, first).crash(runs[first])
	hosts := c.awaitWords("log", 3)
	runs[hosts[1]].wait().expect(t, 9)
	for name, run := range runs {
		if name != first && name != hosts[1] {
			run.wait().expect(t, 0)
		}
	}
	survivor := named(n, hosts[2])
	survivor.recalls("report", fmt.Sprintf("%s:done %s:failed %s:lost", hosts[2], hosts[1], first))

	const failing = "ralock run -w 1m --once-per 1d --attempts 2 report -c 'exit 9'"
	survivor.runs(failing, c.onNight(1)).wait().expect(t, 9)
	survivor.runs(failing, c.onNight(1)).wait().expect(t, 9)
	survivor.runs(failing, c.onNight(1)).wait().expect(t, 1, "attempts")
}

func TestRecipeRollingReboot(t *testing.T) {
	c, n := startCluster(t, 5, shortLease)
	for _, a := range n {
		a.runs(`ralock acquire --limit 2 --owner "$HOST" reboot && echo "$HOST" >>rebooting`)
	}
	// It returns the next host to go down, with nobody else beyond the limit.
	gone, back := 0, 0
	next := func() *agent {
		t.Helper()
		gone++
		hosts := c.awaitWords("rebooting", gone)
		if len(hosts) > back+2 {
			t.Fatalf("%q went down, and only %d are back", hosts, back)
		}
		a := named(n, hosts[gone-1])
		a.kill()
		return a
	}
	boot := func(a *agent) {
		t.Helper()
		back++
		a.start()
		a.runs(`ralock release -w 1m --owner "$HOST" reboot`).wait().expect(t, 0)
	}

	// One host never comes back, and the others go on through the other place.
	broken := next()
	boot(next())
	// A second comes back unhealthy, so it does not release, and the rollout stops.
	unhealthy := next().start().ready()
	broken.start().ready()
	broken.kill()
	unhealthy.do("run", "-w", "3s", "--limit", "2", "reboot", "true").expect(t, 1)
	unhealthy.do("locks", "reboot").expect(t, 0, broken.name, unhealthy.name)
	if hosts := c.words("rebooting"); len(hosts) != 3 {
		t.Fatalf("%q went down", hosts)
	}

	back++
	unhealthy.do("break", "reboot", "--owner", unhealthy.name).expect(t, 0)
	boot(next())
	boot(next())
	unhealthy.do("renew", "reboot", "--owner", broken.name).expect(t, 0)
}

func TestRecipeCIJob(t *testing.T) {
	c, n := startCluster(t, 3, longLease)
	n[0].runs(`ralock acquire -w 1m --ttl 1h --label "pipeline 1" staging >owner`).wait().expect(t, 0)
	rival := n[0].runs(`ralock acquire -w 1m --ttl 1h --label "pipeline 2" staging >rival`)
	eventually(t, "the rival waits", func() bool { return strings.Contains(n[1].do("locks").stdout, "pipeline 2") })
	const step = `ralock renew staging --owner "$(cat owner)" && echo deployed >>log`
	n[1].runs(step).wait().expect(t, 0)
	if rival.exited() {
		t.Fatal("two jobs on one host share the hold")
	}
	const cleanUp = `ralock release staging --owner "$(cat owner)"`
	n[2].runs(cleanUp).wait().expect(t, 0)
	rival.wait().expect(t, 0)

	// Steps that are run again touch nothing of the next job.
	n[1].runs(step).wait().expect(t, 75)
	n[2].runs(cleanUp).wait().expect(t, 0)
	if n[0].isFree("staging") || len(c.words("log")) != 1 {
		t.Error("the first job has disturbed the second")
	}
}

func TestRecipeWorkerWithAGrace(t *testing.T) {
	// Stopping takes the worker longer than the whole lease.
	const worker = `exec ralock run --grace 5s %s mailer -c '
		trap "sleep 3; echo stopped >>log; exit" TERM; echo working >>log; while :; do sleep 0.05; done'`
	for stop, test := range map[string]struct {
		flags  string
		act    func(*agent, *process)
		status int
	}{
		"cut off":      {"", func(a *agent, _ *process) { a.signal(syscall.SIGSTOP) }, 75},
		"broken":       {"", func(a *agent, _ *process) { a.do("break", "mailer").expect(a.t, 0) }, 75},
		"run killed":   {"", func(_ *agent, run *process) { run.kill() }, -1},
		"hold-at-most": {"--hold-at-most 1", func(*agent, *process) {}, 124},
	} {
		t.Run(stop, func(t *testing.T) {
			c, n := startCluster(t, 3, shortLease)
			// A host that is cut off cannot say that its worker has stopped, so all of the grace passes.
			run := n[0].runs(fmt.Sprintf(worker, test.flags))
			c.awaitWords("log", 1)
			standby := n[1].runs("ralock run mailer -c 'echo next >>log'")
			test.act(n[0], run)
			run.wait().expect(t, test.status)
			standby.wait().expect(t, 0)
			if got := strings.Join(c.words("log"), " "); got != "working stopped next" {
				t.Errorf("the order was: %s", got)
			}
		})
	}
}

func TestAGraceEndsInSIGKILL(t *testing.T) {
	_, n := startCluster(t, 1, longLease)
	began := time.Now()
	n[0].do("run", "--grace", "1.5", "--hold-at-most", "0.5", "job", "-c", "trap '' TERM; sleep 600").expect(t, 124)
	if took := time.Since(began); took < 2*time.Second || !n[0].isFree("job") {
		t.Errorf("it took %v, or the lock is still held", took)
	}
}
