package cli

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster"
)

func runBench(args ...string) (status int, stdout, stderr string) {
	var out, complaints strings.Builder
	status = execute(append([]string{"ralock", "bench", "--duration", "20ms"}, args...), nil, &out, &complaints)
	return status, out.String(), complaints.String()
}

func TestBench(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	status, stdout, stderr := runBench("--json", "--socket", c.Sockets[0], "--socket", c.Sockets[1], "--socket", c.Sockets[2])
	var rows []benchRow
	if err := json.Unmarshal([]byte(stdout), &rows); err != nil || status != 0 || stderr != "" || len(rows) != len(bench.Standard) {
		t.Fatalf("status %d, %v\n%s%s", status, err, stdout, stderr)
	}
	for _, row := range rows {
		if row.Entries < uint64(row.Clients) || row.P50 == 0 || row.Overlaps != 0 {
			t.Errorf("%+v", row)
		}
	}
	for i, n := range c.Nodes {
		if status, err := n.Status(t.Context()); err != nil || status.Sent["request"] == 0 {
			t.Errorf("node %d had no client: %+v, %v", i, status, err)
		}
	}

	status, stdout, _ = runBench("--socket", c.Sockets[0], "--workload", "fresh")
	if status != 0 || !strings.Contains(stdout, "\nfresh ") || strings.Contains(stdout, "spread") || !strings.Contains(stdout, "Repeat --socket") {
		t.Errorf("status %d\n%s", status, stdout)
	}

	other := testcluster.Start(t, 1, testcluster.Options{})
	status, _, stderr = runBench("--socket", c.Sockets[0], "--socket", other.Sockets[0])
	if status != exitUsage || !strings.Contains(stderr, "different clusters") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestBenchRefusals(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "s")
	for _, test := range []struct {
		args   string
		status int
		says   string
	}{
		{"--workload fast", exitUsage, "choose from repeat"},
		{"--duration 0s", exitUsage, "--duration must be"},
		{"fresh", exitUsage, "--workload"},
		{"", exitUnavailable, absent},
	} {
		status, stdout, stderr := runBench(append([]string{"--socket", absent}, strings.Fields(test.args)...)...)
		if status != test.status || stdout != "" || !strings.Contains(stderr, test.says) {
			t.Errorf("%q: status %d\n%s%s", test.args, status, stdout, stderr)
		}
	}
}
