package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit statuses of ralock.
const (
	exitDone        = 0
	exitBusy        = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitLost        = 75
	exitDenied      = 77

	exitJobFailed = 3
)

// job is the command under `ralock run`. It works for as long as it is
// connected to the suite, and the kernel hangs up for it when it dies.
func job(socket string, s style) {
	if s != politeJob {
		signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return // no longer wanted
	}
	fmt.Fprintln(conn, cmp.Or(os.Getenv("RALOCK_TOKEN"), "0"), cmp.Or(os.Getenv("RALOCK_SLOT"), "0"))
	if s != failedJob {
		_, _ = io.Copy(io.Discard, conn)
	}
}

// requestArgs returns the flags and the name that `run` and `acquire` have in common.
func (w *holder) requestArgs() (args []string) {
	if w.request.Shared {
		args = append(args, "--shared")
	}
	if w.request.Try {
		args = append(args, "--nonblock")
	}
	if w.request.Limit > 0 {
		args = append(args, "--limit", strconv.Itoa(w.request.Limit))
	}
	for _, name := range w.request.Also {
		args = append(args, "--also", name)
	}
	return append(args, w.request.Name)
}

func (w *holder) runArgs(socket string) []string {
	args := append([]string{"run"}, w.requestArgs()...)
	switch {
	case w.span.Style.fails():
		args = append(args, "--hold-on-failure")
	case w.span.Style == periodicJob:
		args = append(args, "--once-per", period.String())
	}
	args = append(args, "--")
	if w.span.Style == escapedJob {
		args = append(args, "setsid", "--fork", "--wait")
	}
	return append(args, "faults", "job", socket, string(w.span.Style))
}

func (w *holder) workAsJob(ctx context.Context) error {
	socket := "/run/" + unique("job")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer listener.Close()
	cmd := w.host.ralock(w.runArgs(socket)...)
	if err := w.host.startWrapper(cmd); err != nil {
		return err
	}
	exit := make(chan error, 1)
	go func() {
		exit <- w.host.waitWrapper(cmd)
		listener.Close()
	}()
	defer context.AfterFunc(ctx, func() { listener.Close() })()

	if conn, err := listener.AcceptUnix(); err == nil {
		w.watchJob(ctx, conn)
	} else {
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	err = <-exit
	if w.span.Style.fails() && isClosed(w.entered) {
		w.host.c.breakFailure(w.request.Name)
	}
	if errors.Is(err, errKilled) || !isClosed(w.entered) && ctx.Err() != nil {
		return err
	}
	status, expected := cmd.ProcessState.ExitCode(), w.expectedStatuses()
	if !slices.Contains(expected, status) {
		w.host.c.failf("%s: ralock %v: %v, expected one of %v", w.host, w.runArgs(socket), cmd.ProcessState, expected)
	}
	if status == exitJobFailed {
		return nil
	}
	return err
}

// expectedStatuses returns how `ralock run` may exit, given what its job has done.
func (w *holder) expectedStatuses() []int {
	switch entered := isClosed(w.entered); {
	case w.span.Lost:
		return []int{exitLost}
	case entered && w.span.Style.fails():
		return []int{exitJobFailed, exitLost}
	case entered:
		return []int{exitDone, exitLost}
	case w.span.Style == periodicJob: // the period is done, or its one start has failed
		return []int{exitUnavailable, exitLost, exitDone, exitBusy}
	case w.request.Try:
		return []int{exitUnavailable, exitLost, exitBusy}
	}
	return []int{exitUnavailable, exitLost}
}

func (w *holder) watchJob(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	var token uint64
	var slot int
	if _, err := fmt.Fscanln(conn, &token, &slot); err != nil {
		return
	}
	if w.span.Style.fails() { // the lock outlasts the job
		w.work(ctx, token, slot, never, nil)
		return
	}
	died := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(died)
	}()
	w.work(ctx, token, slot, func() bool { return hungUp(conn) }, died)
}

// hungUp asks the kernel, so its answer does not lag.
func hungUp(conn *net.UnixConn) bool {
	fds := []unix.PollFd{{Events: unix.POLLIN}}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			fds[0].Fd = int32(fd)
			for _, err := unix.Poll(fds, 0); err == unix.EINTR; {
				_, err = unix.Poll(fds, 0)
			}
		})
	}
	return fds[0].Revents&unix.POLLHUP != 0
}
