package guard

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/mattn/go-isatty"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
	"github.com/ralock/ralock/internal/socket"
)

// waiter is what it takes to wait for a job's lock, in the guardian or in run.
type waiter struct {
	job    Job
	say    func(format string, args ...any)
	chatty bool // explains waits; otherwise cron would mail every busy lock

	began     time.Time // the wait, in whichever process
	returning bool      // another process has been waiting for this job

	agent  endpoint.Endpoint // the job's, as found
	client *client.Client
}

// newWaiter takes over a wait that has lasted for some time, or begins one.
func newWaiter(job Job, waited time.Duration, say func(string, ...any)) waiter {
	chatty := job.Verbose || isatty.IsTerminal(uintptr(syscall.Stderr))
	return waiter{job: job, say: say, chatty: chatty, began: time.Now().Add(-waited), returning: waited > 0}
}

func (w *waiter) waited() time.Duration { return time.Since(w.began) }

// bound returns a context that ends with the job's patience.
func (w *waiter) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.job.Wait == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, w.began.Add(w.job.Wait))
}

// connect sets w.client. A job that bounds its wait spends it on an agent that
// is not up yet too, as at boot. Any other could hang for ever on a typing error.
func (w *waiter) connect(ctx, wait context.Context) error {
	pause := 100 * time.Millisecond
	if w.job.Agent.IsRemote() {
		pause = 500 * time.Millisecond
	}
	if w.returning { // the agent has been there, so it gets as long as any waiter gives it
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(wait, time.Minute)
		defer cancel()
	}
	_, bounded := wait.Deadline()
	for told := w.returning; ; told = true {
		err := w.dial(ctx, wait)
		if err == nil || !bounded || wait.Err() != nil || !w.mayYetStart(err) {
			return err
		}
		if w.chatty && !told {
			w.say("waiting for the agent to start")
		}
		select {
		case <-wait.Done():
			return err
		case <-time.After(pause):
		}
	}
}

func (w *waiter) dial(ctx, wait context.Context) (err error) {
	if deadline, ok := wait.Deadline(); ok {
		const leastDial = 2 * time.Second // even the shortest wait gets a free lock
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(deadline), leastDial))
		defer cancel()
	}
	w.agent, err = w.job.Agent.Find()
	if err != nil {
		return err
	}
	w.client, err = w.agent.Dial(ctx)
	return err
}

// mayYetStart reports whether a dial found nobody listening. Waiting mends no other failure.
func (w *waiter) mayYetStart(err error) bool {
	if w.returning { // it may be restarting, or the key file being replaced
		return !errors.Is(err, client.ErrDenied)
	}
	if w.job.Agent.IsRemote() {
		return errors.Is(err, client.ErrUnavailable)
	}
	return errors.Is(err, socket.ErrNoAgent) || errors.Is(err, socket.ErrNoMember)
}
