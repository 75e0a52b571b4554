// Package clientagent serves the usual socket on a host that is not a member. It joins
// each local connection to one of its own with a member, and knows nothing of locks.
// When either ends, so does the other, and the client resumes on a new pair.
package clientagent

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/socket"
)

const (
	// dialTimeout is less than a client waits for its welcome, so that it learns the reason.
	dialTimeout = 4 * time.Second
	// resumeTime is how long after losing a member new clients count as resuming.
	resumeTime = 5 * time.Second
)

// Config is how to run a client agent.
type Config struct {
	Host        string // as listings show it; the host name by default
	Servers     []string
	KeyFile     string
	Socket      string
	SocketGroup string
	Logger      zerolog.Logger

	// For a restart: why the next process could not take over, and the exec that returns only if it fails.
	CheckSuccessor, Exec func(context.Context) error
}

// Agent is a running client agent.
type Agent struct {
	config   Config
	troubles zerolog.Logger // for what every client may run into
	listener *socket.Listener

	dialer atomic.Pointer[remote.Dialer] // with the last key that could be read
	loss   atomic.Pointer[loss]

	restarting sync.Mutex

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
}

// loss is the latest connection that a member broke.
type loss struct {
	addr string
	at   time.Time
}

// Start opens the socket. It needs no member to be in reach.
func Start(config Config) (_ *Agent, err error) {
	if config.Host == "" {
		config.Host, _ = os.Hostname() // without one, members list its address
	}
	a := &Agent{config: config, troubles: config.Logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})}
	key, err := a.loadKey()
	if err != nil {
		return nil, err
	}
	a.listener, err = socket.Listen(config.Socket, config.SocketGroup)
	if err != nil {
		return nil, err
	}
	config.Logger.Info().Str("name", config.Host).Str("socket", config.Socket).Strs("members", config.Servers).
		Stringer("key", key).Msg("listening as a client agent")
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.work.Go(func() { local.Accept(a.ctx, a.listener, config.Logger, &a.work, a.serve) })
	return a, nil
}

// Close ends all connections. Holders keep their locks if an agent is back in time.
func (a *Agent) Close() {
	a.cancel()
	a.listener.Close()
	a.work.Wait()
}

// WaitReady returns once a member that can grant locks has taken the key, or ctx ends.
func (a *Agent) WaitReady(ctx context.Context) error {
	hello := ipc.Command{Op: ipc.OpHello, ID: ipc.Version, Host: a.config.Host}
	for {
		conn, err := a.dial(ctx, &hello, remote.Wish{FitOnly: true})
		if err == nil {
			conn.Socket.Close()
			a.config.Logger.Info().Str("member", conn.Addr).Msg("ready")
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func (a *Agent) loadKey() (*remote.Key, error) {
	key, err := remote.ReadKey(a.config.KeyFile)
	if err != nil {
		return nil, err
	}
	if dialer := a.dialer.Load(); dialer != nil {
		a.dialer.Store(dialer.WithKey(key))
		return key, nil
	}
	dialer, err := remote.NewDialer(a.config.Servers, key)
	if err != nil {
		return nil, err
	}
	a.dialer.Store(dialer)
	return key, nil
}

// dial reads the key each time, so that replacing it takes no restart.
func (a *Agent) dial(ctx context.Context, hello *ipc.Command, wish remote.Wish) (*remote.Conn, error) {
	if _, err := a.loadKey(); err != nil {
		a.troubles.Warn().Err(err).Msg("going on with the key that was read last")
	}
	attempt, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := a.dialer.Load().Dial(attempt, hello, wish)
	if err != nil && ctx.Err() == nil {
		a.troubles.Error().Err(err).Msg("cannot connect to a member")
	}
	return conn, err
}

// wish guesses what a new client wants, since its hello does not say.
func (a *Agent) wish() remote.Wish {
	if l := a.loss.Load(); l != nil && time.Since(l.at) < resumeTime {
		return remote.Wish{Holding: true, Last: l.addr}
	}
	return remote.Wish{}
}
