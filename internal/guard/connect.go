package guard

import (
	"context"
	"errors"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/socket"
)

// connect sets g.client. A job that bounds its wait spends it on an agent that
// is not up yet too, as at boot. Any other could hang for ever on a typing error.
func (g *guardian) connect(ctx, wait context.Context) error {
	pause := 100 * time.Millisecond
	if g.job.Agent.IsRemote() {
		pause = 500 * time.Millisecond
	}
	for told := false; ; told = true {
		err := g.dial(ctx, wait)
		if err == nil || g.job.Wait == 0 || wait.Err() != nil || !g.mayYetStart(err) {
			return err
		}
		if g.chatty && !told {
			g.say("waiting for the agent to start")
		}
		select {
		case <-wait.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func (g *guardian) dial(ctx, wait context.Context) (err error) {
	if deadline, ok := wait.Deadline(); ok {
		const leastDial = 2 * time.Second // even the shortest wait gets a free lock
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(deadline), leastDial))
		defer cancel()
	}
	g.agent, err = g.job.Agent.Find()
	if err != nil {
		return err
	}
	g.client, err = g.agent.Dial(ctx)
	return err
}

// mayYetStart reports whether a dial found nobody listening. Waiting mends no other failure.
func (g *guardian) mayYetStart(err error) bool {
	if g.job.Agent.IsRemote() {
		return errors.Is(err, client.ErrUnavailable)
	}
	return errors.Is(err, socket.ErrNoAgent) || errors.Is(err, socket.ErrNoMember)
}
