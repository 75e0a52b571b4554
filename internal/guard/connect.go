package guard

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/socket"
)

// connect sets g.client. A job that bounds its wait spends it on an agent that
// is not up yet too, as at boot. Any other could hang for ever on a typing error.
func (g *guardian) connect(ctx, wait context.Context) error {
	err := g.dial(ctx, wait)
	if err == nil || g.job.Wait == 0 || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	for told := false; g.agentAbsent(); told = true {
		if g.chatty && !told {
			g.say("waiting for the agent to start")
		}
		select {
		case <-wait.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
	return g.dial(ctx, wait)
}

func (g *guardian) dial(ctx, wait context.Context) (err error) {
	if deadline, ok := wait.Deadline(); ok {
		const leastDial = 2 * time.Second // even the shortest wait gets a free lock
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(deadline), leastDial))
		defer cancel()
	}
	g.socket, err = socket.Find(g.job.Socket)
	if err != nil {
		return err
	}
	g.client, err = client.Dial(ctx, g.socket)
	return err
}

// agentAbsent reports whether nothing listens yet. Waiting mends no other failure to connect.
func (g *guardian) agentAbsent() bool {
	path, err := socket.Find(g.job.Socket)
	if err != nil {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
}
