// Package launch runs real agents, and the processes around them, for the
// end-to-end tests, the fault suite and the benchmark. Nothing that it starts
// outlives the program that started it, however that ends.
package launch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Launcher owns a directory, and the processes that it starts.
type Launcher struct {
	Program string // the ralock binary
	Dir     string // for data directories, sockets and logs

	mu        sync.Mutex
	processes []*Process
}

// New returns a launcher with a directory of its own.
func New(program string) (*Launcher, error) {
	dir, err := os.MkdirTemp("/tmp", "ralock") // $TMPDIR can be too long for a socket
	return &Launcher{Program: program, Dir: dir}, err
}

// T is the part of testing.TB that ForTest needs.
type T interface {
	Cleanup(func())
	Failed() bool
	Fatal(args ...any)
	Logf(format string, args ...any)
}

// ForTest returns a launcher that is closed with the test, and shows its logs if the test fails.
func ForTest(t T, program string) *Launcher {
	l, err := New(program)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, p := range l.started() {
			if t.Failed() && p.Output() != "" {
				t.Logf("%s\n%s", p.Cmd, p.tail())
			}
		}
		_ = l.Close() // a stray process may still be writing there
	})
	return l
}

// Path returns the path of a file in the launcher's directory.
func (l *Launcher) Path(name string) string { return filepath.Join(l.Dir, name) }

// Close kills the processes that still run, and removes the directory.
func (l *Launcher) Close() error {
	for _, p := range slices.Backward(l.started()) {
		p.end()
	}
	return os.RemoveAll(l.Dir)
}

func (l *Launcher) started() []*Process {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.processes)
}

// Name returns the name of a cluster's member number i: n1 for 0, and so on.
func Name(i int) string { return fmt.Sprint("n", i+1) }

// Environ returns the environment without what could point ralock at a real
// cluster or service manager.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "RALOCK_") || strings.HasPrefix(variable, "NOTIFY_SOCKET=")
	})
}

// Ports are dealt from a random start, since other test programs run meanwhile.
var (
	firstPort  = 10000 + rand.IntN(20000)
	portsDealt atomic.Int32
)

// FreeAddress returns a loopback address that is free for TCP and UDP. Its port
// is below those that the kernel hands out, so it stays free while its server restarts.
func FreeAddress() string {
	for {
		port := firstPort + int(portsDealt.Add(1))
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		if err := tryToBind(address); !errors.Is(err, syscall.EADDRINUSE) {
			return address // any other trouble is the server's to report
		}
	}
}

func tryToBind(address string) error {
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	return udp.Close()
}
