package guard

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// process is a row of the system's process table.
type process struct {
	pid, parent int
	born        int64 // tells it from a later process with the same pid
	name        string
	stopped     bool
	zombie      bool
}

// family is the descendants of this process.
type family struct {
	// adopts says that orphans become this process's children. Then having no
	// children proves that all are gone; otherwise, one must keep track of them.
	adopts bool
	spared map[int]int64 // births by pid, like known
	// tether is a pipe whose other end the members inherit. It shows that an
	// orphan is alive even if it was never seen.
	tether *os.File

	mu    sync.Mutex
	known map[int]int64
}

func newFamily() *family { return &family{adopts: adoptOrphans()} }

// spareAllBut leaves out the other children that the process has: those of the
// shell that it replaced, such as the tee of `> >(tee log)`.
func (f *family) spareAllBut(pid int) {
	f.members()
	f.spared, f.known = f.known, nil
	delete(f.spared, pid)
}

// start calls fork, which starts the first member.
func (f *family) start(fork func() (int, error)) (pid int, err error) {
	if !f.adopts {
		var end *os.File
		if f.tether, end, err = os.Pipe(); err != nil {
			return 0, err
		}
		defer end.Close()
		fd, err := inheritable(end)
		if err != nil {
			return 0, err
		}
		defer syscall.Close(fd)
	}
	return fork()
}

// add keeps track of pid, in case its parent dies.
func (f *family) add(pid int) {
	if f.adopts {
		return
	}
	if p, ok := findProcess(pid); ok {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.known = map[int]int64{pid: p.born}
	}
}

// track takes note of the members, where they could be lost as orphans.
func (f *family) track() {
	if !f.adopts {
		f.members()
	}
}

// members searches the process table. Parents come before their children.
func (f *family) members() (members []process) {
	f.mu.Lock()
	defer f.mu.Unlock()
	self, children := os.Getpid(), map[int][]process{}
	for _, p := range allProcesses() {
		if born, ok := f.spared[p.pid]; ok && born == p.born {
			continue
		}
		if born, ok := f.known[p.pid]; ok && born == p.born || p.parent == self {
			members = append(members, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	f.known = map[int]int64{}
	for i := 0; i < len(members); i++ {
		p := members[i]
		f.known[p.pid] = p.born
		members = append(members, children[p.pid]...)
	}
	return members
}

// signal sends signals to every member.
func (f *family) signal(signals ...syscall.Signal) {
	for _, p := range f.members() {
		for _, sig := range signals {
			_ = syscall.Kill(p.pid, sig)
		}
	}
}

// kill returns when every member is gone. It takes the channel from
// [family.watch], or nil if nothing is watching.
func (f *family) kill(gone <-chan struct{}) {
	for pause := time.Millisecond; gone != nil || !f.empty(); pause = min(pause+pause/4, 50*time.Millisecond) {
		f.signal(syscall.SIGKILL)
		if f.spared == nil {
			killNewborn()
		}
		select {
		case <-gone:
			return
		case <-time.After(pause):
		}
	}
}

// killNewborn catches a descendant that forks and exits faster than the
// process table can be searched.
func killNewborn() {
	for range 32 {
		if pid := newestPID(); descends(pid, os.Getpid()) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (f *family) empty() bool {
	if children := reapExited(); f.adopts && f.spared == nil {
		return !children
	}
	for _, p := range f.members() {
		if !p.zombie {
			return false
		}
	}
	return true
}

// watch reaps children. It tells how pid exited, and then when all are gone.
func (f *family) watch(pid int) (<-chan syscall.WaitStatus, <-chan struct{}) {
	exited, childless, gone := make(chan syscall.WaitStatus, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(childless)
		for {
			var status syscall.WaitStatus
			child, err := syscall.Wait4(-1, &status, 0, nil)
			if err == syscall.ECHILD {
				return
			} else if child == pid {
				exited <- status
				pid = 0 // it may be used again
			}
		}
	}()
	if f.adopts {
		return exited, childless
	}
	go func() {
		defer close(gone)
		const interval = 50 * time.Millisecond
		for tracking := true; tracking; {
			f.track()
			select {
			case <-childless:
				tracking = false
			case <-time.After(interval):
			}
		}
		for !f.empty() {
			time.Sleep(interval)
		}
		_, _ = io.Copy(io.Discard, f.tether)
	}()
	return exited, gone
}

// describe names the first few members.
func (f *family) describe() string {
	const shown = 3
	members := f.members()
	var names []string
	for _, p := range members[:min(len(members), shown)] {
		names = append(names, fmt.Sprintf("%s (pid %d)", ipc.ProgramName(p.name), p.pid))
	}
	if len(members) > shown {
		names = append(names, fmt.Sprintf("%d more", len(members)-shown))
	} else if len(members) == 0 {
		return "a process that cannot be seen"
	}
	return strings.Join(names, ", ")
}

// reapExited collects the children that have exited, and reports whether any are left.
func reapExited() bool {
	for {
		if pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid == 0 || err == syscall.ECHILD {
			return err == nil
		}
	}
}

// descends reports whether pid is a descendant of ancestor.
func descends(pid, ancestor int) bool {
	for p, ok := findProcess(pid); ok && p.parent > 0; p, ok = findProcess(p.parent) {
		if p.parent == ancestor {
			return true
		}
	}
	return false
}
