package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/endpoint"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/ipc"
)

// signalError is a wait that a signal ended.
type signalError syscall.Signal

func (e signalError) Error() string { return syscall.Signal(e).String() }

// acquire sets g.client and g.holding, unless run gets a signal or dies first.
func (g *guardian) acquire() (err error) {
	defer func() {
		if err != nil && g.client != nil {
			g.client.Close() // sends the withdrawals, lest the connection's end start a hold
		}
	}()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- g.dialAndLock(ctx) }()
	select {
	case err := <-done:
		return err
	case m, alive := <-g.signals:
		cancel()
		if <-done == nil {
			g.release(client.Unused)
		}
		if !alive {
			m.signal = syscall.SIGKILL
		}
		return signalError(m.signal)
	}
}

func (g *guardian) dialAndLock(ctx context.Context) (err error) {
	ctx, retire := context.WithCancelCause(ctx)
	defer retire(nil)
	wait, cancel := g.bound(ctx)
	defer cancel()
	if err := g.connect(ctx, wait); err != nil {
		return err
	}

	g.names = NamesOf(g.job.Lock)
	outer := g.outerHolds(ctx)
	if slices.ContainsFunc(outer, g.hold().excludes) {
		return errNested
	}
	nested := len(outer) > 0
	if !g.returning {
		defer time.AfterFunc(shortWait, func() {
			if g.chatty {
				g.explainWait(ctx)
			}
			if !nested && g.mayRetire() {
				retire(errRetired)
			}
		}).Stop()
	}

	take := func(request client.Request) (*client.Lock, error) {
		// Whoever is in line ahead of a nested run may be waiting for the outer one.
		request.Try = request.Try || nested
		request.Grace = withTimeToKill(request.Grace)
		lock, err := g.lineUp(wait, request)
		if err == context.DeadlineExceeded { // it ran out before the question was put
			request.Try = true
			return g.client.Acquire(ctx, request)
		}
		return lock, err
	}
	err = g.takeWhileAwake(ctx, take)
	switch {
	case nested && errors.Is(err, client.ErrBusy):
		return errNested
	case errors.Is(err, context.Canceled):
		return context.Cause(ctx)
	}
	return err
}

// lineUp asks for a lock, from the place that run has kept if that is still to be taken.
func (g *guardian) lineUp(wait context.Context, request client.Request) (*client.Lock, error) {
	if !g.hasTurn {
		return g.client.Acquire(wait, request)
	}
	g.hasTurn = false
	return g.client.TakeTurn(wait, request, g.waited(), func() { g.tell(inLine, 0) })
}

// takeWhileAwake sets g.holding. A job that was suspended while it waited must
// neither start nor keep others waiting, so it lines up again when it is continued.
func (g *guardian) takeWhileAwake(ctx context.Context, take taker) (err error) {
	for {
		g.holding, err = takeAll(take, g.job.Lock, g.names)
		if err != nil {
			return err
		}
		// Of names that are taken in turn, one can be lost in the wait for the next.
		if g.holding.loss() == nil && !g.suspended() {
			return nil
		}
		_ = g.holding.finish(client.Unused)
		for g.suspended() && ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (g *guardian) suspended() bool {
	self, _ := findProcess(g.family.table.self)
	run, ok := findProcess(self.parent)
	return ok && run.stopped
}

// refused explains why there is no lock, and returns the exit status.
func (w *waiter) refused(err error) int {
	name := w.job.Lock.Name
	var sig signalError
	switch {
	case errors.As(err, &sig):
		return signalStatus(syscall.Signal(sig))
	case errors.Is(err, errNested):
		w.say("cannot take the lock %q: %v", name, err)
		if w.job.Lock.Try || w.job.Wait > 0 {
			return w.job.BusyStatus
		}
		return statusUsage
	case errors.Is(err, client.ErrDone):
		if w.job.Verbose {
			w.say("%q has been done in this period", name)
		}
		return 0
	case errors.Is(err, client.ErrExhausted): // unlike a busy lock, this needs someone's attention
		w.say("%q was not started: %s", name, Explain(err))
		return w.job.BusyStatus
	case errors.Is(err, client.ErrBusy):
		if w.chatty {
			w.say("gave up on %q after %v: %s", name, brief(w.waited()), Explain(err))
		}
		return w.job.BusyStatus
	}
	w.say("cannot take the lock %q: %s", name, Explain(err))
	switch {
	case errors.Is(err, client.ErrDenied):
		return statusDenied
	case errors.As(err, new(endpoint.UsageError)):
		return statusUsage
	}
	return statusUnavailable
}

// Explain returns an error's text, without a remark that only Go programmers would follow.
func Explain(err error) string {
	return strings.Replace(hint.Text(err), fmt.Sprintf(" (%v)", context.DeadlineExceeded), "", 1)
}

// explainWait says what the wait is for, unless it ends first.
func (g *guardian) explainWait(waiting context.Context) {
	ctx, cancel := context.WithTimeout(waiting, 3*time.Second)
	defer cancel()
	obstacle := g.obstacle(ctx)
	if waiting.Err() == nil {
		g.say("waiting for the lock %s", obstacle)
	}
}

// obstacle names a lock that the job waits for, and why if that can be found out.
func (g *guardian) obstacle(ctx context.Context) string {
	for _, name := range g.names {
		listed, err := g.client.Locks(ctx, name)
		if err != nil || len(listed.Locks) == 0 {
			continue
		}
		lock := listed.Locks[0]
		// The job already has, or could share, a name that nobody waits for.
		if len(lock.Holders) > 0 && len(lock.Waiters) > 0 && lock.Holders[0].PID != g.job.Lock.PID {
			return fmt.Sprintf("%q, held by %s", name, DescribeHolders(lock.Holders))
		}
	}
	name := strconv.Quote(g.job.Lock.Name)
	status, err := g.client.Status(ctx)
	switch {
	case err != nil:
		return name + ": the agent is not answering"
	case status.Problem != "":
		return name + ": " + status.Problem
	}
	return name
}

// DescribeHolders names the first of some holders, and counts the rest.
func DescribeHolders(holders []client.Claim) string {
	h := holders[0]
	text := fmt.Sprintf("%s (pid %d on %s)", ipc.ProgramName(h.Command), h.PID, ipc.ProgramName(h.Host))
	if h.Owner != "" {
		text = fmt.Sprintf("the owner %q", h.Owner)
	}
	text += fmt.Sprint(" for ", h.Age.Duration().Round(time.Second))
	if h.Kept != "" {
		text += " (" + ipc.ProgramName(h.Kept) + ")"
	}
	if len(holders) > 1 {
		text += fmt.Sprintf(" and by %d more", len(holders)-1)
	}
	return text
}
