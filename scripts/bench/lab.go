package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/testcluster/launch"
)

const loopback = "127.0.0.1"

// lab owns the processes and the files of one experiment.
type lab struct {
	options
	*launch.Launcher // its directory is on disk, where ralock's data is by default
	ctx              context.Context
	memory           string   // for the other systems' data: a tmpfs, where there is one
	atEnd            []func() // before what still runs is killed
}

// withLab runs an experiment, and leaves nothing behind.
func withLab(ctx context.Context, o options, experiment func(*lab) error) (err error) {
	launcher, err := launch.New(o.ralock)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	l := &lab{options: o, Launcher: launcher, ctx: ctx}
	defer func() {
		for _, f := range l.atEnd {
			f()
		}
		cancel()
		err = errors.Join(err, l.Close(), os.RemoveAll(l.memory))
	}()
	if l.memory, err = os.MkdirTemp("/dev/shm", "ralock-bench"); err != nil {
		if l.memory, err = os.MkdirTemp("", "ralock-bench"); err != nil {
			return err
		}
	}
	return experiment(l)
}

// aside runs an experiment whose servers are gone before the next one starts.
func (l *lab) aside(experiment func(*lab) error) error {
	return withLab(l.ctx, l.options, experiment)
}

func freeAddresses(n int) (addresses []string) {
	for range n {
		addresses = append(addresses, launch.FreeAddress())
	}
	return addresses
}

func portOf(address string) string { return strings.TrimPrefix(address, loopback+":") }

// command returns a command that ends with the lab. Settings in the
// environment, which could point it at a real cluster, are left out.
func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Env = slices.DeleteFunc(launch.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "ETCD") || strings.HasPrefix(v, "PG")
	})
	return cmd
}

// output runs cmd to its end.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, text)
	}
	return string(text), nil
}

// timeCommand runs cmd, with its output thrown away.
func timeCommand(cmd *exec.Cmd) (time.Duration, error) {
	var complaint strings.Builder
	cmd.Stderr = &complaint
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("%v: %w\n%s", cmd, err, &complaint)
	}
	return time.Since(began), nil
}

func (l *lab) sleep(d time.Duration) error {
	select {
	case <-l.ctx.Done():
	case <-time.After(d):
	}
	return l.ctx.Err()
}

// inParallel calls f with 0 to n-1 at once.
func inParallel(n int, f func(i int) error) error {
	var calls sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		calls.Go(func() { errs[i] = f(i) })
	}
	calls.Wait()
	return cmp.Or(errs...)
}
