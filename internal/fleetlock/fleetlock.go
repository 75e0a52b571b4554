// Package fleetlock serves FleetLock, the protocol by which Fedora CoreOS and Flatcar
// hosts take turns to reboot. Zincati's docs/development/fleetlock/protocol.md defines it.
//
// A group is a semaphore, and a host's place in it is a durable hold, so any agent
// can answer any request. The protocol has no authentication.
package fleetlock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
)

// Bounds on what a stranger can cost an agent.
const (
	maxBody        = 4 << 10
	maxHeader      = 16 << 10
	maxConnections = 256
	readTimeout    = 5 * time.Second
	// answerTimeout covers a failover at the default lease. Hosts retry after any failure.
	answerTimeout = 15 * time.Second
)

// Holds is the part of a [client.Client] that the server needs.
type Holds interface {
	Hold(context.Context, client.HoldRequest) (client.Hold, error)
	Renew(ctx context.Context, name, owner string, ttl time.Duration) (client.Hold, error)
	Release(ctx context.Context, name, owner string) error
}

// Server answers the hosts of some groups.
type Server struct {
	Holds  Holds
	Groups Groups // "default=1" if there are none
	Log    zerolog.Logger
}

// Serve returns when the listener fails or is closed.
func (s *Server) Serve(listener net.Listener) error {
	server := http.Server{
		Handler: s, MaxHeaderBytes: maxHeader, ReadTimeout: readTimeout, WriteTimeout: readTimeout + 2*answerTimeout,
		ErrorLog: log.New(s.Log.With().Str(zerolog.LevelFieldName, zerolog.LevelWarnValue).Logger(), "", 0),
	}
	server.SetKeepAlivesEnabled(false) // a fleet's idle connections would take every place
	return server.Serve(netutil.LimitListener(listener, maxConnections))
}

// failure is the protocol's error object. Clients count the kinds, so they are a fixed few.
type failure struct {
	status int
	Kind   string `json:"kind"`
	Value  string `json:"value"`
}

func fail(status int, kind, format string, args ...any) *failure {
	return &failure{status, kind, fmt.Sprintf(format, args...)}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f := s.answer(w, r)
	if f == nil {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.status)
	_ = json.NewEncoder(w).Encode(f)
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) *failure {
	var act func(context.Context, client.HoldRequest) error
	switch path.Clean(r.URL.Path) {
	case "/v1/pre-reboot":
		act = s.lock
	case "/v1/steady-state":
		act = s.unlock
	default:
		return fail(http.StatusNotFound, "unknown_endpoint", "the endpoints are /v1/pre-reboot and /v1/steady-state")
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return fail(http.StatusMethodNotAllowed, "wrong_method", "the method must be POST")
	}
	if r.Header.Get("fleet-lock-protocol") != "true" {
		return fail(http.StatusBadRequest, "missing_header", "the header fleet-lock-protocol must be true")
	}
	request, f := s.readRequest(http.MaxBytesReader(w, r.Body, maxBody))
	if f != nil {
		return f
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	request.Label = "FleetLock from " + host

	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	switch err := act(ctx, request); {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrBusy):
		return fail(http.StatusLocked, "failed_lock_semaphore_full", "every place of %s is taken; it has %d", request.Name, request.Limit)
	default:
		return fail(http.StatusServiceUnavailable, "cluster_unavailable", "%v", err)
	}
}

func (s *Server) readRequest(body io.Reader) (request client.HoldRequest, _ *failure) {
	var message struct {
		Params struct {
			ID    string `json:"id"`
			Group string `json:"group"`
		} `json:"client_params"`
	}
	text, err := io.ReadAll(body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return request, fail(http.StatusRequestEntityTooLarge, "body_too_large", "the body has more than %d bytes", maxBody)
	}
	if err != nil || json.Unmarshal(text, &message) != nil {
		return request, fail(http.StatusBadRequest, "invalid_body", `the body must be {"client_params": {"id": "...", "group": "..."}}`)
	}
	id, group := message.Params.ID, message.Params.Group
	if ipc.CheckOwner(id) != nil {
		return request, fail(http.StatusBadRequest, "invalid_client_id", "client_params.id must be 1 to %d bytes, without control characters", ipc.MaxOwner)
	}
	if !isGroupName(group) {
		return request, fail(http.StatusBadRequest, "invalid_group", "client_params.group must be %s", groupRule)
	}
	limit := s.limitOf(group)
	if limit == 0 {
		return request, fail(http.StatusBadRequest, "unknown_group", "this agent has no group %q; add it with --fleetlock-group", group)
	}
	return client.HoldRequest{Name: lockPrefix + group, Owner: id, Limit: limit, Try: true}, nil
}

func (s *Server) limitOf(group string) int {
	if len(s.Groups) == 0 && group == "default" {
		return 1
	}
	return s.Groups[group]
}

func (s *Server) lock(ctx context.Context, r client.HoldRequest) error {
	_, err := s.Holds.Hold(ctx, r)
	if err != nil && !errors.Is(err, client.ErrBusy) && !errors.Is(err, client.ErrUnavailable) {
		// A host that took its place when the group had another size still has it.
		if _, notHeld := s.Holds.Renew(ctx, r.Name, r.Owner, 0); notHeld == nil {
			err = nil
		}
	}
	if err == nil {
		s.Log.Info().Str("lock", r.Name).Str("owner", r.Owner).Str("label", r.Label).Msg("a host may reboot")
	}
	return err
}

func (s *Server) unlock(ctx context.Context, r client.HoldRequest) error {
	return s.Holds.Release(ctx, r.Name, r.Owner)
}
