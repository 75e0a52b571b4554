package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/guard"
	"github.com/ralock/ralock/internal/ipc"
)

func acquireCommand() *cli.Command {
	return &cli.Command{
		Name:      "acquire",
		Usage:     "Take a hold that outlives this process and its host",
		ArgsUsage: "NAME",
		Description: `Waits for NAME as run does, and prints the hold's owner. The hold lasts until
'ralock release' or 'ralock break', or until its --ttl. An owner that already holds
NAME succeeds at once.

The exit status is 0, or: 1 busy, 64 bad usage, 69 unavailable, 77 not allowed.`,
		Flags:           describeFlags(acquireFlags()),
		SkipFlagParsing: true, // they are run's flags, and are read as its are
		Action: func(c *cli.Context) error {
			line, err := parseAcquire(c.Args().Slice())
			if errors.Is(err, errRunHelp) {
				return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
			} else if err != nil {
				return badFlag(c, err, false)
			}
			return acquire(c, line)
		},
	}
}

const ttlUsage = "end the hold by itself after this `TIME`"

// acquireFlags returns those of run's flags that are not about a command, and some more.
func acquireFlags() flagTables {
	tables := runFlags()
	for i := range tables {
		tables[i] = slices.DeleteFunc(tables[i], func(f runFlag) bool {
			return !slices.Contains([]string{
				"exclusive", "shared", "nonblock", "timeout", "conflict-exit-code", "verbose", "help",
				"limit", "also", "label", "socket", "server", "key-file",
			}, f.names[0])
		})
	}
	return append(tables, []runFlag{
		{[]string{"owner"}, "hold it as this `ID`, and not as a new random one",
			func(l *runLine, v string) error {
				l.owner = v
				return ipc.CheckOwner(v)
			}},
		{[]string{"ttl"}, ttlUsage,
			func(l *runLine, v string) (err error) {
				l.ttl, err = parseTTL(v)
				return err
			}},
		{[]string{"json"}, "print JSON", toggle(func(l *runLine) { l.json = true })},
	})
}

// parseTTL refuses 0, which could be meant as "at once" or as "never".
func parseTTL(text string) (time.Duration, error) {
	ttl, err := config.ParseDuration(text)
	if err == nil && (ttl == 0 || ttl > ipc.MaxHold) {
		return 0, fmt.Errorf("%q must be above 0, and 366 days at most", text)
	}
	return ttl, err
}

func parseAcquire(words []string) (*runLine, error) {
	line := newRunLine(acquireFlags())
	words, err := line.readFlags(words)
	if err != nil {
		return nil, err
	}
	if len(words) == 0 {
		return nil, errors.New("NAME is missing")
	}
	line.Lock.Name = words[0]
	words, err = line.readFlags(words[1:])
	if err != nil {
		return nil, err
	}
	if len(words) > 0 {
		return nil, fmt.Errorf("unexpected argument %q", words[0])
	}
	line.settleWait()
	return line, cmp.Or(line.Lock.Check(), line.Agent.Check())
}

func (l *runLine) holdRequest() client.HoldRequest {
	lock := l.Lock
	return client.HoldRequest{
		Name: lock.Name, Also: slices.DeleteFunc(guard.NamesOf(lock), func(name string) bool { return name == lock.Name }),
		Shared: lock.Shared, Limit: lock.Limit, Try: lock.Try, Label: lock.Label, Owner: l.owner, TTL: l.ttl,
	}
}

func acquire(c *cli.Context, line *runLine) error {
	// Dying unheard could leave a hold whose owner nobody knows.
	signal.Ignore(syscall.SIGPIPE)
	ctx, interruption := untilSignal(c.Context)
	began := time.Now()
	agent, err := dialWithin(ctx, line.Agent, line.Wait)
	if err != nil {
		return cmp.Or(interruption(nil), err)
	}
	defer agent.Close()

	chatty := line.Verbose || isatty.IsTerminal(os.Stderr.Fd())
	waiting, waitOver := context.WithCancel(ctx)
	if chatty {
		time.AfterFunc(time.Second, func() { explainWait(waiting, c.App.ErrWriter, agent, line.Lock.Name) })
	}
	hold, err := takeHold(ctx, agent, line, began)
	waitOver()
	switch {
	case errors.Is(err, client.ErrBusy):
		if !chatty {
			return exitError{code: line.BusyStatus}
		}
		return exitError{line.BusyStatus, fmt.Errorf("gave up on %q: %s", hold.Name, guard.Explain(err))}
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, context.Canceled):
		doubt := errors.New(takeBack(agent, hold, line, err))
		return cmp.Or(interruption(doubt), error(exitError{exitUnavailable, doubt}))
	case errors.Is(err, client.ErrDenied):
		return err
	case err != nil:
		return exitError{exitUnavailable, fmt.Errorf("cannot take %q: %w", hold.Name, err)}
	}

	if line.Verbose {
		fmt.Fprintf(c.App.ErrWriter, "ralock: got %q after %v\n", hold.Name, roundForPeople(time.Since(began)))
	}
	if line.json {
		err = printJSON(c.App.Writer, hold)
	} else {
		_, err = fmt.Fprintln(c.App.Writer, hold.Owner)
	}
	if err != nil {
		return exitError{exitUnavailable, errors.New(takeBack(agent, hold, line, err))}
	}
	return nil
}

// explainWait says who has a name, unless the wait ends first.
func explainWait(waiting context.Context, out io.Writer, agent *client.Client, name string) {
	listed, _ := agent.Locks(waiting, name)
	switch {
	case waiting.Err() != nil:
	case len(listed.Locks) > 0 && len(listed.Locks[0].Holders) > 0:
		fmt.Fprintf(out, "ralock: waiting for %q, held by %s\n", name, guard.DescribeHolders(listed.Locks[0].Holders))
	default:
		fmt.Fprintf(out, "ralock: waiting for %q; see `ralock locks` and `ralock status`\n", name)
	}
}

// takeHold waits for what is left of the time since began.
func takeHold(ctx context.Context, agent *client.Client, line *runLine, began time.Time) (client.Hold, error) {
	request, wait := line.holdRequest(), ctx
	if line.Wait > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, began.Add(line.Wait))
		defer cancel()
	}
	hold, err := agent.Hold(wait, request)
	if err == context.DeadlineExceeded { // it ran out before the question was put
		request.Try = true
		return agent.Hold(ctx, request)
	}
	return hold, err
}

// takeBack deals with a hold that may have been made although acquire fails, and returns
// what to tell the user. An owner that the user named may have held it all along.
func takeBack(agent *client.Client, hold client.Hold, line *runLine, cause error) string {
	why := guard.Explain(cause)
	if errors.Is(cause, context.Canceled) {
		why = "interrupted"
	}
	if line.owner == "" {
		ctx, cancel := context.WithCancel(context.Background())
		defer time.AfterFunc(time.Second, cancel).Stop()
		_ = agent.Release(ctx, hold.Name, hold.Owner) // even so, a write that is under way can follow it
		cancel()
	}
	return fmt.Sprintf("cannot take %q: %s; if `ralock locks` shows it held by the owner %q, release it", hold.Name, why, hold.Owner)
}

// untilSignal returns a context that a signal to stop ends. If one has, interruption
// returns an error with the status of a death by that signal.
func untilSignal(parent context.Context) (_ context.Context, interruption func(message error) error) {
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		const signalBase = 128
		cancel(exitError{code: signalBase + int((<-signals).(syscall.Signal))})
	}()
	return ctx, func(message error) error {
		if exit, ok := context.Cause(ctx).(exitError); ok {
			return exitError{exit.code, message}
		}
		return nil
	}
}
