package node

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/remote"
)

// All that a client key allows is decided here. Every command passes permitCommand, and
// every call permitCall, which refuses any method that it does not list.

// permitCommand returns why a key does not allow a command, if it does not. One that has
// expired may still renew the lease of the locks that it has, and release them.
func permitCommand(key *remote.Rights, c *ipc.Command) error {
	if key == nil || !c.HasRequest() {
		return nil
	}
	if err := key.CheckTime(time.Now()); err != nil && c.Op != ipc.OpEnd {
		return err
	}
	for _, name := range c.Request.Also {
		if err := key.CheckName(name); err != nil {
			return err
		}
	}
	return key.CheckName(c.Request.Name)
}

// permitCall returns why a key does not allow a call, or else narrows the call's
// prefix to the key's.
func permitCall(key *remote.Rights, call *ipc.Call) error {
	if key == nil {
		return nil
	}
	switch call.Method {
	case ipc.CallSync, ipc.CallMore, ipc.CallCancel:
		return nil
	case ipc.CallStatus, ipc.CallMembers, ipc.CallLocks, ipc.CallList, ipc.CallWatch, ipc.CallHistory, ipc.CallBreak:
	default:
		return denied(fmt.Sprintf("the client key %q can take locks and look, but not use %q; do that on a member's host", key.Name, call.Method))
	}
	if strings.HasPrefix(key.Prefix, call.Prefix) {
		call.Prefix = key.Prefix
	}
	err := cmp.Or(key.CheckTime(time.Now()), key.CheckName(cmp.Or(call.Name, call.Prefix)), key.CheckName(call.Prefix))
	if err != nil {
		return denied(err.Error())
	}
	return nil
}

// sees reports whether a client may learn of a name. It is for answers that have
// names besides those that the call's prefix selects.
func (s *session) sees(name string) bool {
	return s.key == nil || strings.HasPrefix(name, s.key.Prefix)
}

// expireKey ends the waits and calls of a client whose key has just expired.
func (n *Node) expireKey(s *session) {
	why := s.key.CheckTime(s.key.Expires)
	n.apply(func(now core.Now) {
		for _, id := range s.Waiting() {
			n.site.Handle(s.Session, &ipc.Command{Op: ipc.OpRelease, ID: id, Outcome: ipc.Unused}, now)
			s.deny(id, why)
		}
		for _, r := range s.calls {
			r.cancel()
		}
	})
}

// deny refuses a command for lack of rights.
func (s *session) deny(id uint64, why error) {
	e := ipc.Event{Kind: ipc.Denied, ID: id, Text: why.Error()}
	if s.Version < ipc.Version2 {
		e.Kind = ipc.Refused
	}
	s.tell(&e)
}
