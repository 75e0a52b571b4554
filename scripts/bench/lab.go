package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const loopback = "127.0.0.1"

// lab owns the processes and the files of one experiment.
type lab struct {
	options
	ctx    context.Context
	disk   string // for logs, and for ralock, which runs as it does by default
	memory string // for the other systems' data: a tmpfs, where there is one

	processes []*process
	port      int
}

// withLab runs an experiment, and leaves nothing behind.
func withLab(ctx context.Context, o options, experiment func(*lab) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	l := &lab{options: o, ctx: ctx, port: 10000 + rand.IntN(20000)} // below the ports that the kernel hands out
	defer func() {
		cancel()
		for _, p := range l.processes {
			<-p.exited
		}
		err = errors.Join(err, os.RemoveAll(l.disk), os.RemoveAll(l.memory))
	}()
	if l.disk, err = os.MkdirTemp("", "ralock-bench"); err != nil {
		return err
	}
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

// address returns a loopback address that is free for TCP and UDP.
func (l *lab) address() string {
	for {
		l.port++
		address := net.JoinHostPort(loopback, strconv.Itoa(l.port))
		tcp, err := net.Listen("tcp", address)
		if err == nil {
			tcp.Close()
			var udp net.PacketConn
			if udp, err = net.ListenPacket("udp", address); err == nil {
				udp.Close()
			}
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return address // any other trouble is the server's to report
		}
	}
}

func (l *lab) addresses(n int) (addresses []string) {
	for range n {
		addresses = append(addresses, l.address())
	}
	return addresses
}

func portOf(address string) string { return strings.TrimPrefix(address, loopback+":") }

// command returns a command that ends with the lab. Settings in the
// environment, which could point it at a real cluster, are left out.
func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "RALOCK_") || strings.HasPrefix(v, "ETCD") || strings.HasPrefix(v, "PG")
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

// process is a server or a worker.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func (l *lab) start(cmd *exec.Cmd) (*process, error) {
	file, err := os.CreateTemp(l.disk, "log")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if cmd.Stderr = file; cmd.Stdout == nil {
		cmd.Stdout = file
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, log: file.Name(), exited: make(chan struct{})}
	l.processes = append(l.processes, p)
	go func() {
		_ = cmd.Wait() // most are killed
		close(p.exited)
	}()
	return p, nil
}

// stop sends a signal, and waits for the process to end.
func (p *process) stop(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails only if it has ended
	<-p.exited
}

// explain adds the end of the process's log to err.
func (p *process) explain(err error) error {
	text, _ := os.ReadFile(p.log)
	return fmt.Errorf("%w\nthe log of %s ends:\n%s", err, filepath.Base(p.cmd.Path), text[max(len(text)-2000, 0):])
}

// await polls until ready succeeds. It is prompt enough to time a start-up.
func (l *lab) await(p *process, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(l.ctx, time.Minute)
	defer cancel()
	for began := time.Now(); ; {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.explain(fmt.Errorf("a server exited: %w", err))
		case <-ctx.Done():
			return p.explain(fmt.Errorf("a server did not get ready: %w", err))
		case <-time.After(time.Millisecond + time.Since(began)/50):
		}
	}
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
