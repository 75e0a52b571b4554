package guard

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/ipc"
)

// signalError is a wait that a signal ended.
type signalError syscall.Signal

func (e signalError) Error() string { return syscall.Signal(e).String() }

// acquire sets g.client and g.lock, unless run gets a signal or dies first.
func (g *guardian) acquire() error {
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
		} else if g.client != nil {
			g.client.Close() // sends the withdrawal, lest a grant on its way start a hold
		}
		if !alive {
			m.signal = syscall.SIGKILL
		}
		return signalError(m.signal)
	}
}

func (g *guardian) dialAndLock(ctx context.Context) (err error) {
	wait := ctx
	if g.job.Wait > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, g.job.Wait)
		defer cancel()
	}
	if err := g.connect(ctx, wait); err != nil {
		return err
	}

	request := g.job.Lock
	outer, nested := g.outerHold(ctx)
	if nested && !outer.admits(g.hold()) {
		return errNested
	}
	// Whoever is in line ahead of a nested run may be waiting for the outer one.
	request.Try = request.Try || nested
	if g.chatty {
		defer time.AfterFunc(time.Second, func() { g.explainWait(ctx) }).Stop()
	}

	for {
		g.lock, err = g.client.Acquire(wait, request)
		if err == context.DeadlineExceeded { // it ran out before the question was put
			wait, request.Try = ctx, true
			continue
		}
		if nested && errors.Is(err, client.ErrBusy) {
			return errNested
		}
		if err != nil || !g.suspended() {
			return err
		}
		// A job that was suspended while it waited must neither start nor keep
		// others waiting. It lines up again when it is continued.
		_ = g.lock.Finish(client.Unused)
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
func (g *guardian) refused(err error, waited time.Duration) int {
	name := g.job.Lock.Name
	var sig signalError
	switch {
	case errors.As(err, &sig):
		return signalStatus(syscall.Signal(sig))
	case errors.Is(err, errNested):
		g.say("cannot take the lock %q: %v", name, err)
		if g.job.Lock.Try || g.job.Wait > 0 {
			return g.job.BusyStatus
		}
		return statusUsage
	case errors.Is(err, client.ErrBusy):
		if g.chatty {
			g.say("gave up on %q after %v: %s", name, brief(waited), withoutContext(err))
		}
		return g.job.BusyStatus
	}
	g.say("cannot take the lock %q: %s", name, withoutContext(err))
	return statusUnavailable
}

// withoutContext drops a remark that only Go programmers would follow.
func withoutContext(err error) string {
	return strings.Replace(hint.Text(err), fmt.Sprintf(" (%v)", context.DeadlineExceeded), "", 1)
}

// explainWait says what the wait is for, unless it ends first.
func (g *guardian) explainWait(waiting context.Context) {
	ctx, cancel := context.WithTimeout(waiting, 3*time.Second)
	defer cancel()
	reason := ""
	if survey, err := g.client.Locks(ctx, g.job.Lock.Name); err == nil && len(survey.Locks) > 0 && len(survey.Locks[0].Holders) > 0 {
		reason = ", held by " + describeHolders(survey.Locks[0].Holders)
	} else if status, err := g.client.Status(ctx); err != nil {
		reason = ": the agent is not answering"
	} else if status.Problem != "" {
		reason = ": " + status.Problem
	}
	if waiting.Err() == nil {
		g.say("waiting for the lock %q%s", g.job.Lock.Name, reason)
	}
}

func describeHolders(holders []client.Claim) string {
	h := holders[0]
	text := fmt.Sprintf("%s (pid %d on %s) for %v", ipc.ProgramName(h.Command), h.PID, ipc.ProgramName(h.Host), h.Age.Duration().Round(time.Second))
	if h.Kept != "" {
		text += " (" + ipc.ProgramName(h.Kept) + ")"
	}
	if len(holders) > 1 {
		text += fmt.Sprintf(" and by %d more", len(holders)-1)
	}
	return text
}
