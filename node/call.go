package node

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

// Bounds on unanswered calls. A client with only a few is served whatever the others do.
const (
	maxCalls       = 8192
	maxClientCalls = 2048
	modestCalls    = 2
)

// unavailable is the failure of a call that may work once the cluster mends.
type unavailable string

func (u unavailable) Error() string { return string(u) }

// callState is a session's calls.
type callState struct {
	callsCtx context.Context // ends with the session, or the node's work
	endCalls context.CancelFunc
	listings semaphore
	turn     semaphore         // to look for room in the outbox, and use it
	calls    map[uint64]*reply // under the node's mutex
}

func newCallState(ctx context.Context) callState {
	s := callState{listings: make(semaphore, maxClientListings), turn: make(semaphore, 1), calls: map[uint64]*reply{}}
	s.callsCtx, s.endCalls = context.WithCancel(ctx)
	return s
}

// startCallLocked answers a call, from a goroutine of its own if that may take time.
func (n *Node) startCallLocked(s *session, id uint64, text string) {
	r := &reply{session: s, id: id}
	call, err := parseCall(text)
	if err == nil {
		err = permitCall(s.key, &call)
	}
	switch earlier := s.calls[call.Call]; {
	case err != nil, call.Method == ipc.CallSync:
	case call.Method == ipc.CallMore:
		if earlier != nil {
			earlier.allow(ipc.MoreParts)
		}
	case call.Method == ipc.CallCancel:
		if earlier != nil {
			earlier.cancel()
		}
	case s.calls[id] != nil:
		err = fmt.Errorf("the id %d is in use", id)
	case len(s.calls) >= maxClientCalls:
		err = fmt.Errorf("this client already has %d calls under way, which is the limit", maxClientCalls)
	case len(s.calls) >= modestCalls && n.callCount >= maxCalls:
		err = fmt.Errorf("this agent already has %d calls under way, which is the limit", maxCalls)
	default:
		n.goCallLocked(r, &call)
		return
	}
	r.finish("{}", err)
}

func parseCall(text string) (call ipc.Call, err error) {
	if len(text) > ipc.MaxCall {
		return call, fmt.Errorf("the call has %d bytes; the limit is %d", len(text), ipc.MaxCall)
	}
	if err := json.Unmarshal([]byte(text), &call); err != nil {
		return call, err
	}
	if len(call.Method) > ipc.MaxProgram {
		return call, fmt.Errorf("this agent has no call that starts with %.20q", call.Method)
	}
	return call, call.Check()
}

func (n *Node) goCallLocked(r *reply, call *ipc.Call) {
	s, asked := r.session, boottime.Now()
	r.open(call.Method.IsStream())
	s.calls[r.id] = r
	n.callCount++
	n.clientWork.Go(func() {
		last, err := n.serveCall(r, call, asked)
		r.cancel()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(s.calls, r.id)
		n.callCount--
		r.finish(last, err)
		if n.left && call.Method == ipc.CallLeave {
			go n.stop(nil)
		}
	})
}

// serveCall returns what is left to send of the answer.
func (n *Node) serveCall(r *reply, call *ipc.Call, asked clock.Time) (last string, err error) {
	filter := listing.Filter{Name: call.Name, Prefix: call.Prefix}
	switch call.Method {
	case ipc.CallStatus:
		return asJSON(n.statusFor(r.session))
	case ipc.CallMembers:
		return asJSON(n.members())
	case ipc.CallLocks:
		return n.serveListing(r, filter, &jsonFormat{})
	case ipc.CallList:
		return n.serveListing(r, filter, lineFormat{})
	case ipc.CallWatch:
		return "", n.serveWatch(r, filter)
	case ipc.CallHistory:
		return n.serveHistory(r, filter, r.session.sees)
	case ipc.CallBreak:
		return n.serveBreak(r, call, asked)
	case ipc.CallLeave, ipc.CallForceLeave, ipc.CallReconfigure, ipc.CallRestart:
		return "{}", n.administer(r, call)
	case ipc.CallRecover:
		if err := n.administer(r, call); err != nil {
			return "", err
		}
		return asJSON(n.members())
	}
	return "", fmt.Errorf("this agent has no call %q", call.Method)
}

func asJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// semaphore admits as many as its capacity, in order.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) tryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s semaphore) release() { <-s }
