package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// maxCalls bounds one client's unanswered calls.
const maxCalls = 1024

// unavailable is the failure of a call that may work once the cluster mends.
type unavailable string

func (u unavailable) Error() string { return string(u) }

// startCallLocked answers a call from a goroutine of its own.
func (n *Node) startCallLocked(s *session, id uint64, text string) {
	var call ipc.Call
	err := json.Unmarshal([]byte(text), &call)
	if err == nil && s.calls >= maxCalls {
		err = fmt.Errorf("this client already has %d calls under way, which is the limit", maxCalls)
	}
	if err != nil || call.Method == ipc.CallSync {
		s.answer(n.ctx, id, struct{}{}, err)
		return
	}
	s.calls++
	n.clientWork.Go(func() {
		n.serveCall(s, id, &call)
		n.mu.Lock()
		defer n.mu.Unlock()
		if s.calls--; n.left && call.Method == ipc.CallLeave {
			go n.stop(nil)
		}
	})
}

func (n *Node) serveCall(s *session, id uint64, call *ipc.Call) {
	var result any = struct{}{}
	var err error
	switch call.Method {
	case ipc.CallStatus:
		result = n.status()
	case ipc.CallMembers:
		result = n.members()
	case ipc.CallLocks, ipc.CallBreak:
		// An answer can be large, so only a few exist at a time.
		n.surveySlots <- struct{}{}
		defer func() { <-n.surveySlots }()
		if call.Method == ipc.CallLocks {
			result, err = n.locks(call.Name)
		} else {
			result, err = n.breakLock(call.Name)
		}
	case ipc.CallLeave:
		err = n.leave(call.Timeout.Duration())
	case ipc.CallForceLeave:
		err = n.forceLeave(call.Name)
	case ipc.CallRecover:
		err = n.recover()
		result = n.members()
	case ipc.CallReconfigure:
		err = n.reconfigure(call.Lease.Duration(), call.Algorithm)
	default:
		err = fmt.Errorf("this agent has no call %q", call.Method)
	}
	s.answer(n.ctx, id, result, err)
}

// answer sends a call's result in pieces, no faster than the client reads them.
func (s *session) answer(ctx context.Context, id uint64, result any, err error) {
	var text []byte
	if err == nil {
		text, err = json.Marshal(result)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for err == nil {
		piece, rest := cutPiece(text)
		if text = rest; len(rest) == 0 {
			s.emit(ipc.Event{Kind: ipc.Result, ID: id, Text: piece})
			return
		}
		s.emit(ipc.Event{Kind: ipc.Part, ID: id, Text: piece})
		for ; s.out != nil && s.out.Backlog() > 4*ipc.MaxText && err == nil; err = ctx.Err() {
			time.Sleep(time.Millisecond)
		}
	}
	kind := ipc.Refused
	if errors.As(err, new(unavailable)) {
		kind = ipc.Unavailable
	}
	s.emit(ipc.Event{Kind: kind, ID: id, Text: strings.ToValidUTF8(err.Error()[:min(len(err.Error()), 4096)], "")})
}

// cutPiece takes as much text as a frame holds, without splitting a character.
func cutPiece(text []byte) (piece string, rest []byte) {
	n := min(len(text), ipc.MaxText)
	for n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	return string(text[:n]), text[n:]
}

func (n *Node) status() ipc.Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := clock.Now()
	s := ipc.Status{
		Name: n.name, Address: n.Addr(), Coordinator: n.site.Coordinator(), CanStop: true,
		Clients: len(n.sessions), Heartbeats: n.heartbeats, Sent: map[string]uint64{},
	}
	s.Problem, s.WaitingFor = n.site.Problem(now)
	if n.view == nil && n.joinErr != nil {
		s.Problem += ": " + strings.ReplaceAll(n.joinErr.Error(), "\n", "; ")
	}
	s.Ready = s.Problem == ""
	s.Held, s.Waiting = n.site.Counts()
	for kind, count := range n.sent {
		s.Sent[lock.Kind(kind).String()] = count
	}
	if n.diskErr != nil {
		s.DiskError = n.diskErr.Error()
	}
	if v := n.view; v != nil {
		timing := v.Timing()
		s.Cluster, s.Epoch, s.Algorithm = v.Cluster.String(), v.Epoch, v.Algorithm
		s.Members, s.Active = len(v.Members), v.Active().Len()
		s.Lease, s.Outage, s.Grace = ipc.InSeconds(v.Lease), ipc.InSeconds(timing.Outage()), ipc.InSeconds(timing.Grace())
		s.LeaseLeft = ipc.InSeconds(max(0, n.site.Members.LeaseEnd().Sub(now)))
		if self, member := n.site.Members.Self(); member {
			others := v.Active().Minus(n.site.Members.Missing(now))
			others.Remove(self)
			s.CanStop = others.Len() >= v.Majority()
		}
	}
	return s
}

func (n *Node) members() []ipc.Member {
	n.mu.Lock()
	view, self := n.view, n.site.Members.ID()
	n.mu.Unlock()
	members, links := []ipc.Member{}, n.mesh.Links()
	if view == nil {
		view = &membership.View{}
	}
	for _, m := range view.Members {
		member := ipc.Member{Name: m.Name, Address: m.Addr, State: "down", Link: "none"}
		if m.Active {
			member.State = "active"
		}
		switch link, linked := links[m.ID]; {
		case m.ID == self:
			member.Link = "self"
		case link.Relayed:
			member.Link = "relayed"
		case linked:
			member.Link = "direct"
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b ipc.Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}
