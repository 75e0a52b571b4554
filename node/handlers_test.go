package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/wire"
)

func TestOnePeersMessagesAreHandledInTheOrderSent(t *testing.T) {
	n := &Node{requests: newInbox(), replies: newInbox()}
	var handled []string
	for name, in := range map[string]inbox{"request": n.requests, "reply": n.replies} {
		defer in.close()
		go func() {
			for _, frames := range in.all {
				for _, f := range frames {
					handled = append(handled, fmt.Sprint(name, f.Lock.Seq))
				}
			}
		}()
	}
	var frames []wire.Frame
	for seq, kind := range []lock.Kind{lock.Request, lock.Reply, lock.Busy, lock.Account, lock.Request, lock.Grant} {
		frames = append(frames, wire.Frame{Class: wire.LockFrame, Lock: lock.Message{Kind: kind, Seq: uint64(seq)}})
	}
	links{n}.Receive(&wire.Identity{}, frames)
	if got := strings.Join(handled, " "); got != "request0 reply1 reply2 request3 request4 reply5" {
		t.Errorf("handled as %s", got)
	}
}
