package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/clientagent"
	"github.com/ralock/ralock/node"
)

// serveClientAgent runs `agent --role client`. It stops at the first signal, since it
// has nothing to hand over, and its holders resume through the next one.
func serveClientAgent(s config.Agent, next *successor, signals chan os.Signal) error {
	settings := clientSettings(s)
	settings.CheckSuccessor = func(ctx context.Context) error { return next.Check(ctx, node.Running{Socket: s.Socket}) }
	settings.Exec = next.Exec
	agent, err := clientagent.Start(settings)
	if err != nil {
		return err
	}
	defer agent.Close()

	// As for a member, systemd must not give up on it because other hosts boot later.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	go func() {
		if agent.WaitReady(ctx) == nil || errors.Is(ctx.Err(), context.DeadlineExceeded) {
			tellSystemd(daemon.SdNotifyReady)
		}
	}()

	sig := next.awaitSignal(signals, nil)
	s.Logger.Info().Stringer("signal", sig).Msg("stopping")
	tellSystemd(daemon.SdNotifyStopping)
	return nil
}

func clientSettings(s config.Agent) clientagent.Config {
	return clientagent.Config{Host: s.Name, Servers: s.Join, KeyFile: s.KeyFile, Socket: s.Socket, SocketGroup: s.SocketGroup, Logger: s.Logger}
}
