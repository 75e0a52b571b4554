package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

func (a *agent) history(args ...string) (runs []client.Run) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.do("history", append(args, "--json")...).expect(a.t, 0)), &runs))
	return runs
}

// outcomes returns the runs of a name as in "n2:failed n1:done".
func (a *agent) outcomes(name string) string {
	a.t.Helper()
	var words []string
	for _, run := range a.history(name) {
		words = append(words, run.Host+":"+run.Outcome)
	}
	return strings.Join(words, " ")
}

func (a *agent) recalls(name, want string) {
	a.t.Helper()
	eventually(a.t, a.name+" recalls "+want, func() bool { return a.outcomes(name) == want })
}

func (a *agent) stored(phrase string) {
	a.t.Helper()
	eventually(a.t, a.name+" has stored "+phrase, func() bool { return strings.Contains(read(filepath.Join(a.dataDir, "history")), phrase) })
}

func page(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return string(text)
}

func TestHistoryShowsRunsFromAnyHost(t *testing.T) {
	c, n := startCluster(t, 3, longLease)
	n[0].do("history").expect(t, 0, "No runs")
	n[0].do("history", "--json").expect(t, 0, "[]")
	n[0].do("run", "--label", "<nightly>", "--also", "db", "job", "true").expect(t, 0)
	n[1].do("run", "job", "sh", "-c", "exit 3").expect(t, 3)
	_, release := n[2].hold("job")

	n[1].recalls("job", "n3:running n2:failed n1:done")
	runs := n[1].history()
	if running, failed, done := runs[0], runs[1], runs[2]; running.Duration != nil || running.ExitStatus != nil ||
		failed.Duration == nil || failed.Token <= done.Token || done.Label != "<nightly>" || done.User == "" || done.Command != "true" {
		t.Errorf("the runs are %+v", runs)
	}
	n[2].do("history", "db").expect(t, 0, "OUTCOME", "done", "true (<nightly>)")
	n[2].do("history", "--prefix", "x").expect(t, 0, "No runs")
	release()

	// A newcomer knows what happened before its time.
	address := launch.FreeAddress()
	newcomer := c.agent("n4").start("--join", n[0].address, "--http", address, "--metrics-for", `job, never "run",job`).ready()
	newcomer.recalls("job", "n3:done n2:failed n1:done")
	metrics := page(t, "http://"+address+"/metrics")
	for _, want := range []string{`{name="job"} 1.`, `{name="never \"run\""} 0`} {
		if !strings.Contains(metrics, "ralock_last_success_timestamp_seconds"+want) || strings.Count(metrics, "{name=") != 2 {
			t.Errorf("no %s in\n%s", want, metrics)
		}
	}
}

func TestHistoryOutlivesHosts(t *testing.T) {
	_, n := startCluster(t, 3, shortLease)
	n[1].stop()
	holder, _ := n[2].hold("job")
	n[0].stored("job") // unasked
	n[1].start()
	settle(n...)
	n[2].kill()
	holder.kill()
	n[1].recalls("job", "n3:lost")

	n[0].do("run", "last", "true").expect(t, 0)
	n[1].stored(`"done"`)
	n[0].kill()
	n[1].kill()
	write(t, filepath.Join(n[0].dataDir, "history"), strings.Repeat("\x00damaged", 10_000))
	unwritable := filepath.Join(n[2].dataDir, "history")
	must(t, os.RemoveAll(unwritable))
	must(t, os.Mkdir(unwritable, 0o700))
	for _, a := range n {
		a.start()
	}
	settle(n...)
	n[2].do("run", "last", "false").expect(t, 1)
	for _, a := range n {
		a.recalls("job", "n3:lost")
		a.recalls("last", "n3:failed n1:done")
	}
	n[0].stored("last")
	n[2].logs("cannot store the history")
}

func TestHistoryKeepsUpWithAFlood(t *testing.T) {
	c, n := startCluster(t, 2, longLease)
	n[0].do("run", "nightly", "true").expect(t, 0)
	flood, err := client.Dial(t.Context(), n[0].socket)
	must(t, err)
	defer flood.Close()
	for i := range 2000 {
		lock, err := flood.Acquire(t.Context(), client.Request{Name: fmt.Sprint("build-", max(0, i-1000)), Program: "make"})
		must(t, err)
		must(t, lock.Unlock())
	}
	must(t, flood.Sync(t.Context()))
	for _, a := range []*agent{n[1], c.agent("n3").join(n[0]).ready()} {
		eventually(t, a.name+" has every run", func() bool {
			runs := a.history()
			return len(runs) == 1+20+999 && runs[0].Name == "build-999" && runs[len(runs)-1].Name == "nightly"
		})
		if text := a.do("history").expect(t, 0); strings.Contains(text, "running") {
			t.Errorf("some ends are missing:\n%s", text)
		}
	}
}

func TestARunThatResumesIsOneLine(t *testing.T) {
	c, n := startCluster(t, 3, resumeLease)
	flag := c.path("working")
	write(t, flag, "")
	run := c.spawn(nil, slices.Concat([]string{binary, "run"}, c.guest(n).flags(),
		[]string{"job", "sh", "-c", `echo started; while [ -e "$0" ]; do sleep 0.05; done; exit 4`, flag})...)
	run.logs("started")
	at := slices.IndexFunc(n, func(a *agent) bool { return a.status().Held > 0 })
	one, other := n[(at+1)%3], n[(at+2)%3]
	before := one.history("job")
	n[at].kill()
	eventually(t, "it has moved", func() bool { return one.status().Held+other.status().Held > 0 })
	eventually(t, "its first member is down", func() bool { return strings.Contains(one.do("members").stdout, "down") })
	if during := one.history("job"); len(during) != 1 || during[0].Outcome != "running" {
		t.Errorf("after the move: %+v", during)
	}
	must(t, os.Remove(flag))
	run.wait().expect(t, 4)
	after := other.history("job")
	if len(after) != 1 || !after[0].Started.Equal(before[0].Started) || after[0].Outcome != "failed" || *after[0].ExitStatus != 4 {
		t.Errorf("%+v became %+v", before, after)
	}
}
