package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

const httpPort = "9946"

// A host is a network namespace and the processes in it.
type host struct {
	c       *cluster
	name    string
	number  int
	role    role
	moved   bool // to its second address
	leaves  int  // times that it has left the cluster
	log     *os.File
	client  *client.Client
	service *launch.Agent // starts the agent
	agent   *agent        // its latest process

	mu       sync.Mutex
	on       bool
	wrappers map[*os.Process]bool // each `ralock run`, and whether the suite has killed it
}

type agent struct {
	*os.Process
	doomed atomic.Bool // its exit is expected
	gone   chan struct{}
}

func newHost(c *cluster, name string, number int) *host {
	h := &host{c: c, name: name, number: number, log: c.openLog(name + ".log"), wrappers: map[*os.Process]bool{}}
	h.service = c.launcher.Agent(name)
	h.service.Socket, h.service.KeyFile, h.service.Log = h.socket(), c.path("cluster.key"), h.log
	h.service.Wrapper, h.service.OwnSession = []string{"nsenter", "--net=" + h.netns()}, true
	return h
}

func (h *host) String() string  { return h.name }
func (h *host) dataDir() string { return h.service.DataDir }
func (h *host) socket() string  { return "/run/" + h.port() + ".sock" }
func (h *host) netns() string   { return "/run/netns/" + h.port() }

func (h *host) ralock(args ...string) *exec.Cmd {
	cmd := h.service.Command(args...)
	cmd.Stdout, cmd.Stderr = h.log, h.log
	return cmd
}

// boot starts whatever of the host is not running.
func (h *host) boot() {
	if !h.on {
		h.plugIn()
		h.mu.Lock()
		h.on = true
		h.mu.Unlock()
	}
	if h.role == remote {
		return
	}
	if h.agent != nil {
		if !h.agent.doomed.Load() && !isClosed(h.agent.gone) {
			return
		}
		h.awaitExit()
	}
	p := h.startAgent()
	a := &agent{Process: p.Cmd.Process, gone: make(chan struct{})}
	h.agent = a
	go func() {
		defer close(a.gone)
		<-p.Done()
		if !a.doomed.Load() || p.Cmd.ProcessState.ExitCode() > 0 {
			h.c.failf("%s's agent ended by itself (%v); see %s", h, p.Cmd.ProcessState, p.Log)
		}
	}()
}

func (h *host) startAgent() *launch.Process {
	c := h.c
	if h.role == clientAgent {
		p, err := c.launcher.Start(h.ralock("agent", "--role", "client", "--join", c.servers(), "--key-file", c.clientKey()))
		c.must(err)
		return p
	}
	var sponsors []string
	for _, other := range c.hosts {
		sponsors = append(sponsors, other.address())
	}
	h.service.Bind = h.address()
	c.must(h.service.Start("--join", strings.Join(sponsors, ","), "--http", h.address()+":"+httpPort,
		"--drain-timeout", (c.lease / 10).String()))
	return h.service.Process
}

// restart has the agent replace itself.
func (h *host) restart() {
	h.c.notef("restarting %s", h)
	if err := h.ralock("restart").Run(); err != nil {
		h.c.failf("%s: ralock restart: %v", h, err)
	}
}

func (h *host) awaitExit() { h.c.await(h.name+"'s agent to exit", h.agent.gone) }

// signalAgent does nothing to an agent that is gone.
func (h *host) signalAgent(sig syscall.Signal) {
	if h.agent == nil {
		return
	}
	if sig != syscall.SIGSTOP {
		h.agent.doomed.Store(true)
	}
	_ = h.agent.Signal(sig)
}

func (h *host) leave() {
	h.leaves++
	h.agent.doomed.Store(true)
	h.c.must(h.ralock("leave", "--timeout", (h.c.lease / 10).String()).Run())
	h.awaitExit()
}

// move gives the host its other address, with the agent down.
func (h *host) move() {
	h.signalAgent(syscall.SIGKILL)
	h.moved = !h.moved
	if h.on {
		h.setAddress()
	}
}

// powerOff cuts the host off first, so that no FIN tells its peers.
func (h *host) powerOff() {
	h.mu.Lock()
	wasOn := h.on
	h.on = false
	h.mu.Unlock()
	if !wasOn {
		return
	}
	h.c.command("ip link set " + h.port() + " down")
	h.signalAgent(syscall.SIGKILL)
	h.signalWrappers(syscall.SIGKILL)
	for h.signalAll(syscall.SIGKILL) > 0 {
	}
	h.c.command("ip link delete " + h.port())
	h.c.command("ip netns delete " + h.port())
}

// signalAll returns how many processes the host had. The suite has its own
// process table, so it sees none but its own.
func (h *host) signalAll(sig syscall.Signal) (n int) {
	netns, err := os.Stat(h.netns())
	if err != nil {
		return 0
	}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if its, err := os.Stat(dir + "/ns/net"); err == nil && os.SameFile(its, netns) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			_ = syscall.Kill(pid, sig)
			n++
		}
	}
	return n
}

func (h *host) signalWrappers(sig syscall.Signal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range h.wrappers {
		if sig == syscall.SIGKILL {
			h.wrappers[p] = true
		}
		_ = p.Signal(sig)
	}
}

var errKilled = errors.New("killed by the suite")

func (h *host) startWrapper(cmd *exec.Cmd) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.on {
		return fmt.Errorf("%s is off", h)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	h.wrappers[cmd.Process] = false
	return nil
}

func (h *host) waitWrapper(cmd *exec.Cmd) error {
	err := cmd.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.wrappers[cmd.Process] {
		err = errKilled
	}
	delete(h.wrappers, cmd.Process)
	return err
}
