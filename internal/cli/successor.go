package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/logqueue"
	"github.com/ralock/ralock/node"
	"github.com/ralock/ralock/wire"
)

// The agent's side of `ralock restart`. It runs the binary at its path with its own
// arguments and checkFlag, and that prints checkPassed if it could take over. Both pass
// between releases, so they must not change.
const (
	checkFlag    = "check-successor"
	checkPassed  = "ready to take over\n"
	checkTimeout = 20 * time.Second
)

// predecessor is the value of checkFlag, in JSON: the agent that is running.
type predecessor struct {
	Role config.Role  `json:"role"`
	Node node.Running `json:"node"`
	// Listeners are the addresses of its other TCP listeners.
	Listeners []netip.AddrPort `json:"listeners"`
}

// successor is the program that will replace the agent. It is a [node.Restarter].
type successor struct {
	path      string
	role      config.Role
	lines     *logqueue.Queue  // of the log
	listeners []netip.AddrPort // set before the node starts
	// execs has the main goroutine do the exec, since only that knows whether a signal has come.
	execs    chan chan error
	stopping chan struct{} // closed once it takes no more
}

func newSuccessor(role config.Role, lines *logqueue.Queue) *successor {
	return &successor{path: ownPath(), role: role, lines: lines, execs: make(chan chan error), stopping: make(chan struct{})}
}

// ownPath returns the path that this program was started by, with its symbolic links,
// since an upgrade may turn one of them.
func ownPath() string {
	resolved, _ := os.Executable()
	given, err := exec.LookPath(os.Args[0])
	if err != nil {
		return resolved
	}
	a, errA := os.Stat(given)
	b, errB := os.Stat(resolved)
	if errA == nil && errB == nil && !os.SameFile(a, b) {
		return resolved
	}
	if absolute, err := filepath.Abs(given); err == nil {
		return absolute
	}
	return given
}

// listen opens a TCP listener that the next process is to find free.
func (s *successor) listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		s.listeners = append(s.listeners, unmapped(listener.Addr().(*net.TCPAddr)))
	}
	return listener, err
}

func unmapped(a *net.TCPAddr) netip.AddrPort {
	if a.IP == nil {
		return netip.AddrPortFrom(netip.IPv6Unspecified(), uint16(a.Port))
	}
	return netip.AddrPortFrom(a.AddrPort().Addr().Unmap(), uint16(a.Port))
}

// Check runs the new binary's own check.
func (s *successor) Check(ctx context.Context, running node.Running) error {
	described, err := json.Marshal(predecessor{s.role, running, s.listeners})
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	args := slices.Insert(slices.Clone(os.Args[1:]), 1, "--"+checkFlag, string(described))
	cmd := exec.CommandContext(bounded, s.path, args...)
	var stdout, stderr firstBytes
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	ended := make(chan error, 1)
	go func() { // on a hung disk, even a killed process does not end
		preload(s.path)
		ended <- cmd.Run()
	}()
	select {
	case err = <-ended:
	case <-bounded.Done():
	}

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return fmt.Errorf("%s did not finish its check in %v; the disk or DNS may be hung", s.path, checkTimeout)
	case err == nil && stdout.text() == checkPassed:
		return nil
	case cmd.ProcessState == nil:
		return fmt.Errorf("cannot run the new binary: %w", err)
	}
	said := strings.TrimSpace(stderr.text())
	if why, own := strings.CutPrefix(said, "ralock: "); own && !strings.Contains(why, checkFlag) {
		return fmt.Errorf("the new one would not work: %s", why)
	}
	firstLine, _, _ := strings.Cut(said, "\n")
	return fmt.Errorf("%s is not a ralock that can take over (%v, %q); put one there, or stop the agent and start it", s.path, cmd.ProcessState, firstLine)
}

// preload reads the start of a program. If its disk hangs, that holds up one goroutine,
// where starting it would hold up the agent's only processor.
func preload(path string) {
	if file, err := os.Open(path); err == nil {
		_, _ = file.Read(make([]byte, 4096))
		file.Close()
	}
}

// firstBytes keeps the beginning of what is written to it.
type firstBytes struct{ kept bytes.Buffer }

func (b *firstBytes) Write(p []byte) (int, error) {
	const most = 2048
	b.kept.Write(p[:min(len(p), most-b.kept.Len())])
	return len(p), nil
}

func (b *firstBytes) text() string { return b.kept.String() }

// Exec hands the exec to the main goroutine.
func (s *successor) Exec(ctx context.Context) error {
	moment, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	s.lines.Flush(moment)

	failed := make(chan error)
	select {
	case s.execs <- failed:
		return <-failed
	case <-s.stopping:
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errStopping = errors.New("it has been told to stop, and does that instead")

// awaitSignal returns a signal to stop, or nil once done is closed. Until then it does the execs.
func (s *successor) awaitSignal(signals chan os.Signal, done <-chan struct{}) os.Signal {
	defer close(s.stopping)
	for {
		select {
		case sig := <-signals:
			return sig
		case <-done:
			return nil
		case failed := <-s.execs:
			failed <- s.exec(signals)
		}
	}
}

// exec replaces the process, unless it has been told to stop. The kernel closes its
// sockets and unlocks its data directory, so a failure leaves them all as they were.
func (s *successor) exec(signals chan os.Signal) error {
	// A signal that was caught would be forgotten, so from here on it kills.
	signal.Stop(signals)
	defer notifyOfStop(signals)
	if len(signals) > 0 {
		return errStopping
	}
	// Go lowers the limit on open files for the new program, and leaves it so.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)
	}
	return fmt.Errorf("cannot run %s: %w", s.path, syscall.Exec(s.path, os.Args, os.Environ()))
}

// checkSuccessor is the new binary's side of the check.
func checkSuccessor(c *cli.Context, s config.Agent) error {
	var running predecessor
	if err := json.Unmarshal([]byte(c.String(checkFlag)), &running); err != nil {
		return usageErrorf("--%s is for the agent's own use: %v", checkFlag, err)
	}
	if err := running.admits(c.Context, s); err != nil {
		return err
	}
	_, err := io.WriteString(c.App.Writer, checkPassed)
	return err
}

// admits returns why an agent with these settings could not take over.
func (p *predecessor) admits(ctx context.Context, s config.Agent) error {
	switch {
	case s.Role != p.Role:
		return fmt.Errorf("the role would change from %s to %s; that takes a stop and a start", p.Role, s.Role)
	case s.Role == config.RoleClient:
		return clientSettings(s).CanSucceed(ctx, p.Node.Socket)
	}
	return cmp.Or(s.CheckSuccessor(ctx, p.Node), p.tryListen("http", s.HTTP), p.tryListen("fleetlock", s.FleetLock))
}

// tryListen returns why a setting's address, if it has one, will not be free after the restart.
func (p *predecessor) tryListen(setting, address string) error {
	if address == "" {
		return nil
	}
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot resolve --%s: %w", setting, err)
	}
	listener, err := net.ListenTCP("tcp", at)
	inTheWay := func(own netip.AddrPort) bool { return wire.Overlap(own, unmapped(at)) }
	if errors.Is(err, syscall.EADDRINUSE) && slices.ContainsFunc(p.Listeners, inTheWay) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: at.IP, Zone: at.Zone})
	}
	if err != nil {
		return fmt.Errorf("%w; choose another address for --%s", err, setting)
	}
	return listener.Close()
}
