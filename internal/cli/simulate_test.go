package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func simulated(args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = execute(append([]string{"ralock", "simulate"}, args...), nil, &out, &errs)
	return status, out.String(), errs.String()
}

func TestSimulatePrints(t *testing.T) {
	for args, want := range map[string]string{
		"--algorithm lamport --nodes 4": `(?s)messages per entry +9\.00 .*handoff delay +\d.*fairness +1\.000`,
		"--table --nodes 7":             `\ntextbook +2\(N-1\) +12\.00 +12\.00 +12\.00 `,
		"--demo span --nodes 4":         `\nmodulo +wraps +7 +yes`,
		"--demo late --nodes 3":         `(?s)\ntimed +100 +[1-9].*\nra +100 +0\n`,
		"--demo starvation":             `\nwriter-priority +999 +1 `,
	} {
		status, out, errs := simulated(strings.Fields(args)...)
		if status != 0 || !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("%s: status %d\n%s%s", args, status, out, errs)
		}
	}
}

func TestSimulateJSON(t *testing.T) {
	_, out, _ := simulated("--json", "--algorithm", "central", "--load", "lone")
	var report map[string]any
	if err := json.Unmarshal([]byte(out), &report); err != nil || report["messages_per_entry"] != 3.0 || report["handoff_seconds"] != nil {
		t.Fatal(out, err)
	}
}

func TestSimulateDrawsAFailedRun(t *testing.T) {
	file := filepath.Join(t.TempDir(), "run.svg")
	status, out, errs := simulated("--algorithm", "timed", "--nodes", "2", "--late", "1", "--svg", file)
	picture, _ := os.ReadFile(file)
	if status != exitFailure || !strings.Contains(out, "FAILED") || !strings.Contains(errs, "two holders") || !strings.Contains(string(picture), "overlap") {
		t.Fatalf("status %d\n%s%s%s", status, out, errs, picture)
	}
}

func TestSimulateRefusesBadUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"--algorithm paxos":            "choose from lamport",
		"--nodes 1":                    "from 2 to 256",
		"--nodes 257":                  "from 2 to 256",
		"--load heavy":                 "lone, low or full",
		"--entries 0":                  "entries must",
		"--hold 0s":                    "hold must",
		"--think -1s":                  "not a length of time",
		"--late -1":                    "late must",
		"--readers 6":                  "readers must",
		"--readers 1 --algorithm ring": "no shared mode",
		"--demo all":                   "choose span",
		"--table --load low":           "--load does not go with --table",
		"--svg run.svg --nodes 64":     "lower --nodes",
		"central":                      "only flags",
	} {
		if status, out, errs := simulated(strings.Fields(args)...); status != exitUsage || out != "" || !strings.Contains(errs, want) {
			t.Errorf("%s: status %d\n%s%s", args, status, out, errs)
		}
	}
}
