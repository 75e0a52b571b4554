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
	_, _ = io.Copy(io.Discard, conn)
}

func (w *holder) runArgs(socket string) []string {
	args := []string{"run"}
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
	args = append(args, w.request.Name, "--")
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

	const done, busy, unavailable, lost = 0, 1, 69, 75
	expected := []int{unavailable, lost}
	switch {
	case errors.Is(err, errKilled), !isClosed(w.entered) && ctx.Err() != nil:
		return err
	case w.span.Lost:
		expected = []int{lost}
	case isClosed(w.entered):
		expected = []int{done, lost}
	case w.request.Try:
		expected = append(expected, busy)
	}
	if !slices.Contains(expected, cmd.ProcessState.ExitCode()) {
		w.host.c.failf("%s: ralock %v: %v, expected one of %v", w.host, w.runArgs(socket), cmd.ProcessState, expected)
	}
	return err
}

func (w *holder) watchJob(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	var token uint64
	var slot int
	if _, err := fmt.Fscanln(conn, &token, &slot); err != nil {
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
