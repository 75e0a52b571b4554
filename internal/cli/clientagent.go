package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/clientagent"
)

// serveClientAgent runs `agent --role client`. It stops at the first signal, since it
// has nothing to hand over, and its holders resume through the next one.
func serveClientAgent(s config.Agent, signals <-chan os.Signal) error {
	agent, err := clientagent.Start(clientagent.Config{
		Host: s.Name, Servers: s.Join, KeyFile: s.KeyFile, Socket: s.Socket, SocketGroup: s.SocketGroup, Logger: s.Logger,
	})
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

	sig := <-signals
	s.Logger.Info().Stringer("signal", sig).Msg("stopping")
	tellSystemd(daemon.SdNotifyStopping)
	return nil
}
