package node

import (
	"os/user"
	"strconv"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ipc"
)

// later logs from outside the mutex, so that a slow log holds up no lock. With
// thousands of lines waiting, it drops the line.
func (n *Node) later(write func()) {
	select {
	case n.logs <- write:
	default:
	}
}

func (n *Node) writeLogs() {
	for n.ctx.Err() == nil || len(n.logs) > 0 {
		select {
		case write := <-n.logs:
			write()
		case <-n.ctx.Done():
		}
	}
}

func (n *Node) logRunLocked(t *ticket, outcome ipc.Outcome, held time.Duration) {
	r, token, uid, result, kept := t.Request, t.Token, t.session.uid, outcome.String(), t.State == core.Kept
	if t.lost {
		result = "lost"
	}
	n.later(func() {
		n.log.Info().Str("lock", r.Name).Str("user", userName(uid)).Str("command", ipc.ProgramName(r.Program)).
			Uint64("token", token).Stringer("duration", held.Round(time.Microsecond)).Str("outcome", result).Bool("kept", kept).
			Msg("run finished")
	})
}

var userNames sync.Map

func userName(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	name := strconv.Itoa(uid)
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	}
	userNames.Store(uid, name)
	return name
}
