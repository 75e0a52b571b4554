package guard

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
)

// A long wait needs no guardian, since there is nothing to guard. So after [shortWait]
// the guardian retires, and run keeps its place in line. When the turn comes, a new
// guardian asks for the lock from that place. No lock ever changes hands, so the worst
// that a mishap can cost is the turn.

// shortWait is how long a wait goes unexplained, and keeps its guardian.
const shortWait = time.Second

// errRetired is a wait that is left to run.
var errRetired = errors.New("the guardian has retired")

// mayRetire reports whether run, and then another guardian, could go on with the wait.
func (g *guardian) mayRetire() bool {
	switch lock := g.job.Lock; {
	case g.returning, lock.Try:
		return false
	case lock.Limit > 0, len(g.names) > 1: // a place is kept in only the first of their lines
		return false
	case lock.OncePer > 0: // the end of its wait may be that the period is done
		return false
	case runtime.GOOS != "linux": // the next guardian could be of another version
		return false
	case g.client.Cluster() == "": // the agent may be too old to keep a place
		return false
	case g.agent.IsRemote(): // a pipe can be read only once
		info, err := os.Stat(cmp.Or(g.agent.KeyFile, os.Getenv("RALOCK_KEY_FILE")))
		return err == nil && info.Mode().IsRegular()
	}
	return true
}

// awaitTurn keeps the job's place in line, unless a signal comes first. If it returns
// nil, it is time for the next guardian, and w.client must then be closed.
func (r *runner) awaitTurn(w *waiter) error {
	for sig := range r.received { // it has crossed the guardian's retirement
		return signalError(sig.(syscall.Signal))
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- w.keepPlace(ctx) }()
	select {
	case err := <-done:
		return err
	case sig := <-r.signals:
		r.received[sig] = true
		cancel()
		<-done
		return signalError(sig.(syscall.Signal))
	}
}

func (w *waiter) keepPlace(ctx context.Context) error {
	wait, cancel := w.bound(ctx)
	defer cancel()
	if err := w.connect(ctx, wait); err != nil {
		return err
	}
	request, names := w.job.Lock, NamesOf(w.job.Lock)
	request.PID, request.Also = os.Getpid(), othersThan(request.Name, names)
	err := w.client.AwaitTurn(wait, request, w.waited())
	if err == context.DeadlineExceeded { // it ran out before the question was put
		request.Try = true
		err = w.client.AwaitTurn(ctx, request, 0)
	}
	if errors.Is(err, client.ErrOldAgent) { // it has been replaced; a guardian can wait there
		return nil
	}
	return err
}
