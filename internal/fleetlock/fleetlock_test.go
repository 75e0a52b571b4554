package fleetlock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
)

// recorder notes the calls, and fails each Hold and Release with err.
type recorder struct {
	calls []string
	err   error
}

func (r *recorder) Hold(_ context.Context, h client.HoldRequest) (client.Hold, error) {
	r.calls = append(r.calls, fmt.Sprint("hold ", h.Name, " ", h.Owner, " ", h.Limit, " ", h.Try))
	return client.Hold{}, r.err
}

func (r *recorder) Renew(_ context.Context, name, owner string, _ time.Duration) (client.Hold, error) {
	r.calls = append(r.calls, "renew "+name+" "+owner)
	return client.Hold{}, nil
}

func (r *recorder) Release(_ context.Context, name, owner string) error {
	r.calls = append(r.calls, "release "+name+" "+owner)
	return r.err
}

func body(id, group string) string {
	return fmt.Sprintf(`{"client_params": {"id": %q, "group": %q}}`, id, group)
}

func TestRequests(t *testing.T) {
	const lock, unlock = "POST /v1/pre-reboot", "POST /v1/steady-state"
	good := body("a", "workers")
	for _, test := range []struct {
		request, header, body string
		err                   error
		status                int
		kind, calls           string
	}{
		{lock, "true", good, nil, 200, "", "hold fleetlock/workers a 2 true"},
		{"POST //v1/steady-state", "true", good, nil, 200, "", "release fleetlock/workers a"},
		{lock, "true", good, client.ErrBusy, 423, "failed_lock_semaphore_full", "hold fleetlock/workers a 2 true"},
		{unlock, "true", good, client.ErrUnavailable, 503, "cluster_unavailable", "release fleetlock/workers a"},
		{lock, "true", good, errors.New("another limit"), 200, "", "hold fleetlock/workers a 2 true, renew fleetlock/workers a"},
		{"POST /metrics", "true", good, nil, 404, "unknown_endpoint", ""},
		{"GET /v1/pre-reboot", "true", good, nil, 405, "wrong_method", ""},
		{lock, "", good, nil, 400, "missing_header", ""},
		{unlock, "false", good, nil, 400, "missing_header", ""},
		{lock, "true", good + strings.Repeat(" ", maxBody), nil, 413, "body_too_large", ""},
		{lock, "true", good + "{}", nil, 400, "invalid_body", ""},
		{lock, "true", `{"client_params": {"id": 1}}`, nil, 400, "invalid_body", ""},
		{lock, "true", "{}", nil, 400, "invalid_client_id", ""},
		{unlock, "true", body("a\nb", "workers"), nil, 400, "invalid_client_id", ""},
		{lock, "true", body(strings.Repeat("a", 257), "workers"), nil, 400, "invalid_client_id", ""},
		{lock, "true", body("a", ""), nil, 400, "invalid_group", ""},
		{unlock, "true", body("a", "a/../workers"), nil, 400, "invalid_group", ""},
		{unlock, "true", body("a", "default"), nil, 400, "unknown_group", ""},
	} {
		holds := &recorder{err: test.err}
		method, path, _ := strings.Cut(test.request, " ")
		r, w := httptest.NewRequest(method, "http://agent"+path, strings.NewReader(test.body)), httptest.NewRecorder()
		r.Header.Set("Fleet-Lock-Protocol", test.header)
		(&Server{Holds: holds, Groups: Groups{"workers": 2}}).ServeHTTP(w, r)

		var got failure
		_ = json.Unmarshal(w.Body.Bytes(), &got)
		if w.Code != test.status || got.Kind != test.kind || (got.Value == "") != (test.kind == "") || strings.Join(holds.calls, ", ") != test.calls {
			t.Errorf("%s %.60s: got %d %s after %q", test.request, test.body, w.Code, w.Body, holds.calls)
		}
	}
}

func TestParseGroups(t *testing.T) {
	if got, err := ParseGroups([]string{"default=1", "eu-1.db = 3"}); err != nil || !maps.Equal(got, Groups{"default": 1, "eu-1.db": 3}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"a", "a=", "=1", "a=0", "a=1025", "a/b=1", "a=1,a=2"} {
		if _, err := ParseGroups(strings.Split(bad, ",")); err == nil {
			t.Errorf("%q passes", bad)
		}
	}
}
