package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// powerCut kills the agents all at once, and starts them again.
func powerCut(agents ...*agent) {
	for _, a := range agents {
		a.signal(syscall.SIGKILL)
	}
	for _, a := range agents {
		a.kill()
		a.start()
	}
	settle(agents...)
}

func (a *agent) acquireJSON(args ...string) (hold client.Hold) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.do("acquire", append(args, "--json")...).expect(a.t, 0)), &hold))
	return hold
}

func (a *agent) isFree(name string) bool { return a.do("run", "-n", name, "true").code == 0 }

func TestAHoldBelongsToItsOwner(t *testing.T) {
	_, n := startCluster(t, 3, longLease)
	first := n[0].acquireJSON("db", "--also", "cache", "--owner", "alice", "--label", "upgrade")
	if again := n[1].acquireJSON("-n", "db", "--also", "cache", "--owner", "alice"); first.Token == 0 || again != first {
		t.Errorf("%+v, and then %+v", first, again)
	}
	n[1].do("acquire", "-n", "-s", "db", "--owner", "alice").expect(t, 69)
	n[0].do("acquire", "-n", "cache").expect(t, 1)
	n[0].do("acquire", "-w.1", "-E7", "--verbose", "db").expect(t, 7, "gave up")
	n[2].do("locks", "db").expect(t, 0, "alice", "upgrade")

	n[2].do("renew", "db", "--owner", "bob").expect(t, 75, "bob")
	n[2].do("release", "db", "--owner", "bob").expect(t, 0)
	n[2].do("break", "db", "--owner", "bob").expect(t, 1, "nothing was broken")
	n[2].do("renew", "db", "--owner", "alice").expect(t, 0)
	n[2].do("release", "cache", "--owner", "alice").expect(t, 0)
	n[2].do("release", "cache", "--owner", "alice").expect(t, 0)
	if next := n[1].acquireJSON("-n", "db"); next.Token <= first.Token || next.Owner == "" {
		t.Errorf("%+v follows %+v", next, first)
	}

	a, b := n[0].acquireJSON("--limit", "2", "rigs"), n[0].acquireJSON("--limit", "2", "rigs")
	if a.Owner == b.Owner || *a.Slot+*b.Slot != 1 {
		t.Errorf("two jobs on one host got %+v and %+v", a, b)
	}
	n[1].do("break", "rigs", "--owner", a.Owner).expect(t, 0, a.Owner)
	n[1].do("renew", "rigs", "--owner", a.Owner).expect(t, 75)
	n[1].do("renew", "rigs", "--owner", b.Owner).expect(t, 0)
}

func TestAHoldExpires(t *testing.T) {
	_, n := startCluster(t, 1, longLease)
	long := n[0].acquireJSON("long", "--ttl", "1d")
	var renewed client.Hold
	must(t, json.Unmarshal([]byte(n[0].do("renew", "long", "--owner", long.Owner, "--ttl", "0.1", "--json").expect(t, 0)), &renewed))
	if time.Until(long.Expires).Round(time.Hour) != 24*time.Hour || renewed.Expires.Sub(long.Expires).Abs() > time.Minute {
		t.Errorf("it expires at %v, and then at %v", long.Expires, renewed.Expires)
	}
	began := time.Now()
	short := n[0].acquireJSON("short", "--ttl", "0.5")
	n[0].do("run", "short", "true").expect(t, 0)
	if time.Since(began) < 500*time.Millisecond {
		t.Error("it expired early")
	}
	n[0].do("renew", "short", "--owner", short.Owner).expect(t, 75)
}

func TestNothingIsHeldOrStartedWithoutAMajority(t *testing.T) {
	c, n := startCluster(t, 2, "1s")
	n[0].do("acquire", "held", "--owner", "me").expect(t, 0)
	worker := c.spawn(nil, binary, "acquire", "--socket", n[0].socket, "--verbose", "held")
	worker.logs(`held by the owner "me"`)
	worker.signal(syscall.SIGINT)
	worker.wait().expect(t, 130, "release it")

	n[1].kill()
	var calls []*process
	for _, line := range []string{
		"acquire -n -E0 a", "renew held --owner me", "release other --owner me", "run -n -E0 --once-per 1d b touch " + c.path("started"),
	} {
		calls = append(calls, c.spawn([]string{"RALOCK_SOCKET=" + n[0].socket}, append([]string{binary}, strings.Fields(line)...)...))
	}
	patient := c.spawn(nil, binary, "release", "--socket", n[1].socket, "-w", "1m", "held", "--owner", "me")
	calls[0].wait().expect(t, 69, "the owner")
	for _, call := range calls {
		call.wait().expect(t, 69)
	}
	execute("", "test", "-e", c.path("started")).expect(t, 1)
	n[1].start()
	patient.wait().expect(t, 0)
	n[0].do("run", "-w", "1m", "held", "true").expect(t, 0)
}

func TestAJobThatCannotBeRecordedKeepsItsAttempt(t *testing.T) {
	if _, err := exec.LookPath("prlimit"); err != nil {
		t.Skip("needs prlimit, to fill the disk")
	}
	c, n := startCluster(t, 1, shortLease)
	const job = "ralock run -E 0 --once-per 1d job -c 'echo ran >>log' "
	execute("", "prlimit", "--pid", fmt.Sprint(n[0].Pid()), "--fsize=0:").expect(t, 0)
	n[0].runs(job+"-n", c.onNight(0)).wait().expect(t, 69, "cannot be recorded")
	if len(c.words("log")) > 0 {
		t.Fatal("the command was started")
	}
	execute("", "prlimit", "--pid", fmt.Sprint(n[0].Pid()), "--fsize=unlimited:").expect(t, 0)
	eventually(t, "the job runs", func() bool {
		n[0].runs(job+"-w 1m", c.onNight(0)).wait()
		return len(c.words("log")) == 1
	})
}

func TestRunSaysWhenItsOutcomeIsUnrecorded(t *testing.T) {
	_, n := startCluster(t, 2, "4s")
	n[0].do("run", "--hold-on-failure", "job", "kill", "-KILL", fmt.Sprint(n[1].Pid())).expect(t, 0, "unrecorded")
}

func TestHoldsOfRunOutliveTheirHosts(t *testing.T) {
	c, n := startCluster(t, 3, shortLease)
	n[0].do("run", "--hold-at-least", "10m", "spaced", "true").expect(t, 0)
	n[0].do("run", "--hold-on-failure", "failed", "false").expect(t, 1, "stays held")
	n[0].do("run", "--hold-on-failure", "succeeded", "true").expect(t, 0)
	n[0].do("run", "--hold-on-failure", "--hold-at-least", "10m", "unstarted", "no-such-command").expect(t, 127)
	died := c.spawn(nil, binary, "run", "--socket", n[0].socket, "--hold-on-failure", "died", "-c", "echo started; sleep 60")
	died.logs("started")
	n[0].signal(syscall.SIGKILL)
	must(t, died.SignalGroup(syscall.SIGKILL))
	n[0].kill()
	n[0].start()
	powerCut(n...)

	for _, name := range []string{"succeeded", "unstarted"} {
		n[1].do("run", "-w", "1m", name, "true").expect(t, 0)
	}
	for _, name := range []string{"spaced", "failed", "died"} {
		n[1].do("run", "-n", name, "true").expect(t, 1)
		n[2].do("break", name).expect(t, 0, "n1")
		n[1].do("run", "-w", "1m", name, "true").expect(t, 0)
	}
	n[1].do("history", "unstarted").expect(t, 0, "failed (127)")
}

func TestPeriodsAcrossSummerTime(t *testing.T) {
	_, n := startCluster(t, 1, longLease)
	agent, err := client.Dial(t.Context(), n[0].socket)
	must(t, err)
	defer agent.Close()
	berlin, err := time.LoadLocation("Europe/Berlin")
	must(t, err)

	// Cron ticks every half hour of three days, of which one has 23 hours or 25.
	for change, hours := range map[time.Time]int{
		time.Date(2027, 3, 27, 0, 0, 0, 0, berlin): 71, time.Date(2027, 10, 30, 0, 0, 0, 0, berlin): 73,
	} {
		for period, want := range map[time.Duration]int{time.Hour: hours, 24 * time.Hour: 3} {
			runs := 0
			for tick := change; tick.Before(change.AddDate(0, 0, 3)); tick = tick.Add(30 * time.Minute) {
				lock, err := agent.Acquire(t.Context(), client.Request{Name: "job", OncePer: period, At: tick})
				if !errors.Is(err, client.ErrDone) {
					must(t, err)
					must(t, lock.Unlock())
					runs++
				}
			}
			if runs != want {
				t.Errorf("from %v, %d runs once per %v, not %d", change, runs, period, want)
			}
		}
	}
}

// fleetLock makes a request as Zincati does, and returns the status and the body.
func fleetLock(t *testing.T, address, endpoint, group, id string) string {
	t.Helper()
	body := fmt.Sprintf(`{"client_params": {"group": %q, "id": %q}}`, group, id)
	request, err := http.NewRequestWithContext(t.Context(), "POST", "http://"+address+"/v1/"+endpoint, strings.NewReader(body))
	must(t, err)
	request.Header.Set("fleet-lock-protocol", "true")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func TestFleetLock(t *testing.T) {
	c := newCluster(t)
	one, two := launch.FreeAddress(), launch.FreeAddress()
	a, b := c.agent("n1"), c.agent("n2")
	a.env = []string{"RALOCK_FLEETLOCK=" + one}
	b.env = []string{"RALOCK_FLEETLOCK=" + two, "RALOCK_FLEETLOCK_GROUP=default=1,workers=2"}
	a.found(shortLease).start().ready()
	settle(a, b.join(a))
	expect := func(address, endpoint, group, id, want string) {
		t.Helper()
		if got := fleetLock(t, address, endpoint, group, id); !strings.HasPrefix(got, want) {
			t.Fatalf("%s of %s in %s: %s", endpoint, id, group, got)
		}
	}
	const full = `423 {"kind":"failed_lock_semaphore_full"`
	expect(one, "steady-state", "default", "a", "200")
	expect(one, "pre-reboot", "default", "a", "200")
	expect(two, "pre-reboot", "default", "a", "200")
	expect(two, "pre-reboot", "default", "A", full)
	expect(one, "pre-reboot", "workers", "w1", `400 {"kind":"unknown_group"`)
	expect(two, "pre-reboot", "workers", "w1", "200")
	expect(two, "pre-reboot", "workers", "w2", "200")
	expect(two, "pre-reboot", "workers", "w3", full)

	b.env = []string{"RALOCK_FLEETLOCK=" + two, "RALOCK_FLEETLOCK_GROUP=default=1,workers=3"}
	powerCut(a, b)
	expect(two, "pre-reboot", "workers", "w1", "200")
	expect(two, "pre-reboot", "workers", "w3", "200")
	expect(two, "steady-state", "default", "b", "200")
	expect(two, "pre-reboot", "default", "b", full)
	expect(two, "steady-state", "default", "a", "200")
	expect(one, "pre-reboot", "default", "b", "200")
	a.do("locks", "--prefix", "fleetlock/").expect(t, 0, "w2", "FleetLock from 127.0.0.1")
}
