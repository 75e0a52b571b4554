package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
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
		err = n.leave(client.Seconds(call.Timeout).Duration())
	case ipc.CallForceLeave:
		err = n.forceLeave(call.Name)
	case ipc.CallRecover:
		err = n.recover()
		result = n.members()
	case ipc.CallReconfigure:
		err = n.reconfigure(client.Seconds(call.Lease).Duration(), call.Algorithm)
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
			s.tell(&ipc.Event{Kind: ipc.Result, ID: id, Text: piece})
			return
		}
		s.tell(&ipc.Event{Kind: ipc.Part, ID: id, Text: piece})
		for ; s.out != nil && s.out.Backlog() > 4*ipc.MaxText && err == nil; err = ctx.Err() {
			time.Sleep(time.Millisecond)
		}
	}
	kind := ipc.Refused
	if errors.As(err, new(unavailable)) {
		kind = ipc.Unavailable
	}
	s.tell(&ipc.Event{Kind: kind, ID: id, Text: strings.ToValidUTF8(err.Error()[:min(len(err.Error()), 4096)], "")})
}

// cutPiece takes as much text as a frame holds, without splitting a character.
func cutPiece(text []byte) (piece string, rest []byte) {
	n := min(len(text), ipc.MaxText)
	for n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	return string(text[:n]), text[n:]
}
