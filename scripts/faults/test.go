package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// run gives the test a new cluster, checks its history, and reports whether
// it passed.
func (t test) run() bool {
	c := newCluster(t)
	finish(func() {
		c.found()
		t.body(c)
	})
	finish(c.close)
	finish(c.judge)
	if c.failed.Load() {
		c.reportf("FAILED (seed %d)", c.seed)
		return false
	}
	if !c.keep {
		os.RemoveAll(c.dir)
	}
	return true
}

// finish runs f to its end, or to its first fatalf.
func finish(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (c *cluster) judge() {
	spans := c.history.spans()
	c.must(writeHistory(c.path("history.jsonl"), spans))
	violations := check(spans)
	for _, v := range violations {
		c.failf("UNSAFE: %v", v)
	}
	for _, s := range checkPeriods(spans) {
		c.failf("UNSAFE: %+v started in a period that was done", s)
	}
	if len(violations) == 0 && !c.tabular {
		lost := 0
		for _, s := range spans {
			if s.Lost {
				lost++
			}
		}
		c.reportf("%d holds, %d of them cut short: no overlap, tokens in order", len(spans), lost)
	}
}

// notef writes to the test's own log, to be read beside the agents' logs.
func (c *cluster) notef(format string, args ...any) {
	fmt.Fprintf(c.log, "%s %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (c *cluster) reportf(format string, args ...any) {
	c.notef(format, args...)
	fmt.Printf("%s/%s: %s\n", c.algorithm, c.name, fmt.Sprintf(format, args...))
}

func (c *cluster) failf(format string, args ...any) {
	c.failed.Store(true)
	c.reportf("FAIL at "+time.Now().Format("15:04:05.000")+": "+format, args...)
}

// missf reports what a starved machine could also cause, so an untimed run
// still passes.
func (c *cluster) missf(format string, args ...any) {
	if c.timed {
		c.failf(format, args...)
	} else {
		c.reportf("not judged: "+format, args...)
	}
}

// fatalf fails the test and ends the calling goroutine.
func (c *cluster) fatalf(format string, args ...any) {
	c.failf(format, args...)
	for _, h := range c.everyone() {
		if h.client != nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			status, err := h.client.Status(ctx)
			locks, _ := h.client.Locks(ctx, "")
			cancel()
			c.notef("%s: %+v, error %v, %+v", h, status, err, locks)
		}
	}
	runtime.Goexit()
}

func (c *cluster) must(err error) {
	if err != nil {
		c.fatalf("%v", err)
	}
}

// command runs a program to its end. Arguments in words hold no spaces.
func (c *cluster) command(words string, args ...string) {
	args = append(strings.Fields(words), args...)
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		c.fatalf("%s: %v: %s", strings.Join(args, " "), err, out)
	}
}

// patience is how long "eventually" is: far beyond any promised time.
func (c *cluster) patience() time.Duration { return 30*time.Second + 4*c.lease + longestProbation }

func (c *cluster) await(what string, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(c.patience()):
		c.fatalf("waited %v for %s", c.patience(), what)
	}
}

func (c *cluster) eventually(what string, holds func(context.Context) bool) {
	ctx, cancel := context.WithTimeout(c.ctx, c.patience())
	defer cancel()
	for !holds(ctx) {
		if !sleep(ctx, 20*time.Millisecond) {
			c.fatalf("waited %v for %s", c.patience(), what)
		}
	}
}

// bound reports measured times, and holds the worst to a limit.
func (c *cluster) bound(what string, times []time.Duration, limit time.Duration) {
	if len(times) == 0 {
		return
	}
	slices.Sort(times)
	worst := times[len(times)-1]
	report := c.reportf
	if worst > limit {
		report = c.missf
	}
	const digits = 100 * time.Microsecond
	report("%s: median %v, worst %v of %d (bound %v)", what, times[len(times)/2].Round(digits), worst.Round(digits), len(times), limit)
}

// sleep reports whether all of d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
