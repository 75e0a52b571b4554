package metrics

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
)

func request(m *Metrics, s client.Status, err error, method, path string) (int, string) {
	w := httptest.NewRecorder()
	m.Handler(func(context.Context) (client.Status, error) { return s, err }).ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w.Code, w.Body.String()
}

func TestMetrics(t *testing.T) {
	m := New()
	m.Granted(2 * time.Second)
	m.Released(3 * time.Second)
	m.Lost()
	m.ViewInstalled()
	m.ViewInstalled()
	_, page := request(m, client.Status{Ready: true, LeaseLeft: 4.5, Sent: map[string]uint64{"reply": 7}}, nil, "GET", "/metrics")
	for _, want := range []string{
		"ralock_wait_seconds_sum 2", "ralock_hold_seconds_sum 3", "ralock_locks_lost_total 1", "ralock_view_changes_total 2",
		"ralock_ready 1", "ralock_lease_left_seconds 4.5", `ralock_messages_sent_total{kind="reply"} 7`,
	} {
		if !strings.Contains(page, "\n"+want+"\n") {
			t.Errorf("no line %q in\n%s", want, page)
		}
	}
}

func TestAnswers(t *testing.T) {
	ready, stuck := client.Status{Ready: true}, errors.New("stuck")
	for _, test := range []struct {
		method, path string
		status       client.Status
		err          error
		code         int
		text         string
	}{
		{"GET", "/healthz", ready, nil, http.StatusOK, "ok"},
		{"GET", "/healthz", client.Status{Problem: "no majority"}, nil, http.StatusServiceUnavailable, "no majority"},
		{"GET", "/healthz", ready, stuck, http.StatusServiceUnavailable, "stuck"},
		{"GET", "/metrics", ready, stuck, http.StatusInternalServerError, "stuck"},
		{"POST", "/metrics", ready, nil, http.StatusMethodNotAllowed, ""},
		{"GET", "/debug/pprof/", ready, nil, http.StatusNotFound, ""},
	} {
		if code, text := request(New(), test.status, test.err, test.method, test.path); code != test.code || !strings.Contains(text, test.text) {
			t.Errorf("%s %s: got %d %q, want %d %q", test.method, test.path, code, text, test.code, test.text)
		}
	}
}
