package main

import (
	"context"
	"errors"
	"time"

	"github.com/ralock/ralock/client"
)

// A style is a way to hold a lock.
type style string

const (
	goClient    style = "go"
	politeJob   style = "polite"   // under `ralock run`; dies of SIGTERM
	stubbornJob style = "stubborn" // ignores SIGTERM
	escapedJob  style = "escaped"  // a stubborn grandchild in a session of its own

	ownedHold   style = "owned"    // by `ralock acquire`
	failedJob   style = "failed"   // under --hold-on-failure; fails at once
	failingJob  style = "failing"  // the same, but fails when it is released
	periodicJob style = "periodic" // under --once-per
)

func (s style) fails() bool { return s == failedJob || s == failingJob }

var errNotHeld = errors.New("the hold was not confirmed")

var (
	jobStyles = []style{politeJob, stubbornJob, escapedJob}
	styles    = append([]style{goClient, goClient}, jobStyles...)
)

const untilReleased = time.Duration(1<<63 - 1)

// A holder is one attempt to work under a lock.
type holder struct {
	host    *host
	request client.Request
	length  time.Duration
	release context.CancelFunc // ends the wait or the work

	entered, done chan struct{}
	span          span  // has its Start once entered, and the rest once done
	err           error // once done
}

// take asks for a lock in the background, and works under it for length.
func (h *host) take(s style, r client.Request, length time.Duration) *holder {
	ctx, cancel := context.WithCancel(h.c.ctx)
	w := &holder{
		host: h, request: r, length: length, release: cancel,
		entered: make(chan struct{}), done: make(chan struct{}),
		span: span{Name: r.Name, Also: r.Also, Host: h.name, Style: s, Shared: r.Shared, Limit: r.Limit, Launched: time.Now()},
	}
	h.c.workers.Go(func() {
		defer close(w.done)
		defer cancel()
		switch s {
		case goClient:
			w.err = w.workInProcess(ctx)
		case ownedHold:
			w.err = w.workAsOwner(ctx)
		default:
			w.err = w.workAsJob(ctx)
		}
	})
	return w
}

// work records the span from now until it is over or, first, until stopped.
func (w *holder) work(ctx context.Context, token uint64, slot int, gone func() bool, stopped <-chan struct{}) {
	history := &w.host.c.history
	w.span.Token, w.span.Slot = token, slot
	if !history.enter(&w.span, gone) {
		return
	}
	close(w.entered)
	select {
	case <-stopped:
	case <-ctx.Done():
	case <-time.After(w.length):
	}
	history.end(&w.span, isClosed(stopped))
}

// workInProcess is the worst client that the API allows: told to stop, it
// works on until its deadline.
func (w *holder) workInProcess(ctx context.Context) error {
	lock, err := w.host.client.Acquire(ctx, w.request)
	if err != nil {
		expected := errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrBusy) && w.request.Try
		if !expected && ctx.Err() == nil {
			w.host.c.failf("%s: asking for %+v: %v", w.host, w.request, err)
		}
		return err
	}
	stopped := make(chan struct{})
	context.AfterFunc(lock.Context(), func() {
		time.Sleep(time.Until(lock.Deadline()))
		close(stopped)
	})
	slot, _ := lock.Slot()
	w.work(ctx, lock.Token(), slot, func() bool { return lock.Deadline().Before(time.Now()) }, stopped)
	return lock.Unlock()
}

// entry waits until w has entered.
func (w *holder) entry() *span {
	c := w.host.c
	select {
	case <-w.entered:
	case <-w.done:
	case <-time.After(c.patience()):
	}
	if !isClosed(w.entered) {
		c.fatalf("%s never got %s (%v)", w.host, w.request.Name, w.finish())
	}
	return &w.span
}

// finish releases w, and returns an error unless it kept its lock throughout.
func (w *holder) finish() error {
	w.release()
	w.host.c.await(w.host.name+"'s holder of "+w.request.Name+" to end", w.done)
	return w.err
}
