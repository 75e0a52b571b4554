package clientagent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/socket"
)

// A restart is the one call that a client agent answers itself. It has nothing to hand
// over, so it checks the next process, and then becomes it.

func isRestart(command *ipc.Command) bool {
	var call ipc.Call
	return command.Op == ipc.OpCall && len(command.Text) <= ipc.MaxCall &&
		json.Unmarshal([]byte(command.Text), &call) == nil && call.Method == ipc.CallRestart
}

// startRestart answers the call with this id. Meanwhile the client's other commands pass as usual.
func (a *Agent) startRestart(ctx context.Context, c *local.Client, events io.Writer, id uint64) {
	tell := func(kind ipc.EventKind, text string) {
		_, _ = events.Write(frame.Marshal(&ipc.Event{Kind: kind, ID: id, Text: strings.ToValidUTF8(text, "")}))
	}
	user := local.UserName(c.UID)
	if c.UID != 0 && c.UID != os.Geteuid() {
		a.config.Logger.Warn().Str("act", "restart").Str("user", user).Msg("denied an administrative act")
		tell(refusal(c, remote.ErrDenied).Kind, fmt.Sprintf("only root and the agent's user may use restart, and the user %s may not", user))
		return
	}
	if !a.restarting.TryLock() {
		tell(ipc.Unavailable, "the agent is restarting already")
		return
	}
	a.work.Go(func() {
		a.config.Logger.Warn().Str("act", "restart").Str("user", user).Msg("an administrator gave an order")
		err := a.config.CheckSuccessor(ctx)
		if err == nil {
			going, _ := json.Marshal(ipc.Restarting{Patience: (3 * dialTimeout).Seconds()})
			tell(ipc.Part, string(going))
			err = a.config.Exec(ctx)
		}
		a.config.Logger.Warn().Str("act", "restart").Str("user", user).Err(err).Msg("an administrative act failed")
		a.restarting.Unlock()
		tell(ipc.Refused, "the old agent goes on running: "+err.Error())
	})
}

// CanSucceed returns why a client agent with this configuration could not take over from
// the one that serves at running.
func (c Config) CanSucceed(ctx context.Context, running string) error {
	if err := socket.CheckSuccessor(running, c.Socket, c.SocketGroup); err != nil {
		return err
	}
	a := &Agent{config: c}
	if _, err := a.loadKey(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := a.dialer.Load().Dial(ctx, &ipc.Command{Op: ipc.OpHello, ID: ipc.Version, Host: c.Host}, remote.Wish{})
	if err != nil {
		return err
	}
	return conn.Socket.Close()
}
