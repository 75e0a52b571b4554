package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
	"golang.org/x/net/netutil"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/metrics"
	"github.com/ralock/ralock/node"
)

// exitCopied is EX_CONFIG, which tells a supervisor that starting again will not help.
const exitCopied = 78

func agentCommand() *cli.Command {
	return &cli.Command{
		Name:  "agent",
		Usage: "Run this host's agent in the foreground",
		Description: "Each flag is also a variable (RALOCK_DATA_DIR for --data-dir) and a key in the --config file,\n" +
			"in that order of precedence. SIGTERM waits for holders, and until the other members are a majority;\n" +
			"a second signal revokes the locks and stops waiting.",
		Flags: append(settingFlags(), &cli.StringFlag{Name: checkFlag, Hidden: true}),
		Action: func(c *cli.Context) error {
			err := serveAgent(c)
			if errors.Is(err, node.ErrCopied) {
				return exitError{exitCopied, err}
			}
			return err
		},
	}
}

func serveAgent(c *cli.Context) error {
	s, err := loadSettings(c)
	if err != nil {
		return err
	}
	if c.IsSet(checkFlag) {
		return checkSuccessor(c, s)
	}
	// The work is brief and under one mutex: more threads would only wake each other.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// A node's bounds keep its live memory below this. The collector would otherwise take as much again.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(440 << 20)
	}
	signals := stopSignals()
	logger, lines := newLogger(c.App.ErrWriter, s.LogLevel, s.LogFormat)
	defer lines.Close()
	next := newSuccessor(s.Role, lines)

	s.Logger, s.Restarter = logger, next
	if s.Role == config.RoleClient {
		return serveClientAgent(s, next, signals)
	}
	n, err := startUnlessStopped(s, next, signals)
	if err != nil {
		return err
	}
	go reportStarted(n)

	sig := next.awaitSignal(signals, n.Done())
	if sig == nil {
		return n.Err()
	}
	logger.Info().Stringer("signal", sig).Stringer("drain_timeout", s.DrainTimeout).Msg("stopping; a second signal revokes held locks")
	return cmp.Or(drain(n, s, signals), n.Err())
}

// startUnlessStopped lets a signal end a start that hangs, as it does on a hung
// disk. If the start ends after all, the signal is left for the caller.
func startUnlessStopped(s config.Agent, next *successor, signals chan os.Signal) (*node.Node, error) {
	const patience = 5 * time.Second
	var n *node.Node
	started := make(chan error, 1)
	go func() {
		var err error
		n, err = startWithFleetLock(s, next)
		started <- err
	}()
	select {
	case err := <-started:
		return n, err
	case sig := <-signals:
		select {
		case signals <- sig:
		default: // further signals have filled it
		}
	}
	select {
	case err := <-started:
		return n, err
	case <-time.After(patience):
		return nil, fmt.Errorf("stopped before it had started; the disk of %s may be hung", s.DataDir)
	}
}

// startNode starts the node and, given an address, its HTTP pages.
func startNode(s config.Agent, next *successor) (*node.Node, error) {
	settings, address := s.Config, s.HTTP
	if address == "" {
		return node.Start(settings)
	}
	listener, err := next.listen(address) // first, so as not to join and then fail
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; choose another address for --http", err)
	}
	m := metrics.New()
	settings.Observer = m
	n, err := node.Start(settings)
	if err != nil {
		listener.Close()
		return nil, err
	}
	m.ReportSuccesses(s.MetricsFor, n.LastSuccess)
	settings.Logger.Info().Stringer("address", listener.Addr()).Msg("serving /metrics and /healthz")
	go serveHTTP(listener, m.Handler(n.Status), settings.Logger)
	return n, nil
}

// serveHTTP bounds what strangers can cost an agent, since the pages are open to all.
func serveHTTP(listener net.Listener, pages http.Handler, logger zerolog.Logger) {
	server := http.Server{
		Handler: pages, MaxHeaderBytes: 16 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second,
		ErrorLog: log.New(logger.With().Str(zerolog.LevelFieldName, zerolog.LevelWarnValue).Logger(), "", 0),
	}
	logger.Error().Err(server.Serve(netutil.LimitListener(listener, 64))).Msg("no longer serving /metrics and /healthz")
}

func stopSignals() chan os.Signal {
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader must not cost holders their locks
	signals := make(chan os.Signal, 2)
	notifyOfStop(signals)
	return signals
}

func notifyOfStop(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
}

// reportStarted tells systemd when the node can grant locks. It does not wait
// for ever: the majority may be hosts that boot later, and systemd would kill
// an agent that they need.
func reportStarted(n *node.Node) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if n.WaitReady(ctx) == nil || ctx.Err() != nil {
		tellSystemd(daemon.SdNotifyReady)
	}
}

// drain stops the node, waiting for holders until the timeout or another signal.
func drain(n *node.Node, s config.Agent, signals <-chan os.Signal) error {
	const handover = 30 * time.Second
	allowance := s.DrainTimeout + handover
	if status, err := n.Status(context.Background()); err == nil {
		allowance += 2 * status.Lease.Duration()
	}
	tellSystemd(fmt.Sprintf("%s\nEXTEND_TIMEOUT_USEC=%d", daemon.SdNotifyStopping, allowance.Microseconds()))

	ctx, cancel := context.WithTimeout(context.Background(), s.DrainTimeout)
	defer cancel()
	go func() {
		<-signals
		cancel()
	}()
	return n.Shutdown(ctx)
}

// tellSystemd does nothing outside a unit. Inside one, systemd reports a lost message as a timeout.
func tellSystemd(state string) { _, _ = daemon.SdNotify(false, state) }
