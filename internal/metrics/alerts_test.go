package metrics

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/lock"
)

const (
	rulesFile = "../../scripts/packaging/alerts.yml"
	casesFile = "testdata/alerts_test.yml"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertsUseRealMetrics(t *testing.T) {
	_, page := request(New(), client.Status{}, nil, "GET", "/metrics")
	for _, name := range regexp.MustCompile(`ralock_\w+`).FindAllString(read(t, rulesFile), -1) {
		if !regexp.MustCompile(`(?m)^` + name + `\b`).MatchString(page) {
			t.Errorf("the alert rules use %s, which is not served", name)
		}
	}
}

func TestAlertsFireWhenTheySay(t *testing.T) {
	cases := read(t, casesFile)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, rulesFile), -1) {
		if !strings.Contains(cases, alert[1]) {
			t.Errorf("%s has no case in %s", alert[1], casesFile)
		}
	}
	if threshold := fmt.Sprint((lock.MaxEpoch + 1) / 4 * 3); !strings.Contains(cases, threshold) {
		t.Errorf("the alert for epochs is not tested at %s, three quarters of their range", threshold)
	}
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("needs promtool, from Prometheus")
	}
	if out, err := exec.Command("promtool", "test", "rules", casesFile).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
