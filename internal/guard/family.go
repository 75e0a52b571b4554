package guard

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

// process is a row of the system's process table. Its ids are the table's,
// which may be those of an outer pid namespace; see [table.localPID].
type process struct {
	pid, parent int
	born        int64 // tells it from a later process with the same pid; 0 if hidden
	name        string
	stopped     bool
	zombie      bool
	// interruptible says that it does not ignore SIGINT, as shells make background jobs do.
	interruptible bool
}

// interruptBit is SIGINT in the system's sets of signals.
const interruptBit = 1 << (syscall.SIGINT - 1)

// family is the descendants of this process.
//
// The process table shows most of them at once, but it may hide some, and
// reading it takes descriptors. What is certain is that this process can list
// its own children, and that it adopts the children of each one that it kills.
type family struct {
	table *table
	// adopts says that orphans become this process's children. Then having no
	// children proves that all are gone; otherwise, one must keep track of them.
	adopts bool
	spared map[int]int64 // births by pid, like known
	// tether is a pipe whose other end the members inherit. It shows that an
	// orphan is alive even if it was never seen.
	tether *os.File
	reaped chan struct{} // a child has exited, and may have left orphans

	mu      sync.Mutex
	command int // the local pid of the first member, until it is reaped
	known   map[int]int64
}

// newFamily fails where descendants could not be found, and so not be stopped.
func newFamily() (*family, error) {
	f := &family{adopts: adoptOrphans(), reaped: make(chan struct{}, 1)}
	var err error
	f.table, err = openTable(f.adopts)
	return f, err
}

// spareChildren leaves out the children that the process has now: those of the
// shell that it replaced, such as the tee of `> >(tee log)`.
func (f *family) spareChildren() {
	if reapExited() {
		f.members()
		f.spared, f.known = f.known, nil
	}
}

func (f *family) spares(p process) bool {
	born, ok := f.spared[p.pid]
	return ok && (born == p.born || p.born == 0)
}

// start calls fork, which starts the first member.
func (f *family) start(fork func() (int, error)) (pid int, err error) {
	if !f.adopts {
		var end *os.File
		f.tether, end, err = os.Pipe()
		if err != nil {
			return 0, err
		}
		defer end.Close()
		fd, err := inheritable(end)
		if err != nil {
			return 0, err
		}
		defer syscall.Close(fd)
	}
	pid, err = fork()
	f.setCommand(pid)
	return pid, err
}

func (f *family) setCommand(pid int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.command = pid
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
	rows, children := map[int]process{}, map[int][]int{}
	var queue []int
	for _, p := range allProcesses() {
		rows[p.pid] = p
		if born, ok := f.known[p.pid]; ok && born == p.born || p.parent == f.table.self {
			queue = append(queue, p.pid)
		} else {
			children[p.parent] = append(children[p.parent], p.pid)
		}
	}
	if f.command != 0 && !f.table.foreign() {
		queue = append(queue, f.command)
	}
	queue = append(queue, f.table.orphans()...)

	f.known = map[int]int64{}
	for i := 0; i < len(queue); i++ {
		p := rows[queue[i]]
		p.pid = queue[i] // a hidden process has no row
		if _, seen := f.known[p.pid]; seen || f.spares(p) {
			continue
		}
		f.known[p.pid] = p.born
		members = append(members, p)
		queue = append(queue, children[p.pid]...)
		queue = append(queue, f.table.hiddenChildren(p.pid)...)
	}
	return members
}

// signal sends signals to every member.
func (f *family) signal(signals ...syscall.Signal) {
	for _, p := range f.members() {
		if pid, ok := f.table.localPID(p.pid); ok {
			for _, sig := range signals {
				_ = syscall.Kill(pid, sig)
			}
		}
	}
}

// kill returns when every member is gone. It takes the channel from
// [family.watch], or nil if nothing is watching.
func (f *family) kill(gone <-chan struct{}) {
	pause := time.Millisecond
	search := time.After(0)
	for gone != nil || !f.empty() {
		f.killOrphans()
		select {
		case <-gone:
			return
		case <-f.reaped:
		case <-search:
			f.signal(syscall.SIGKILL)
			search = time.After(pause)
			pause = min(pause+pause/4, 50*time.Millisecond)
		}
	}
}

// killOrphans is much quicker than a search, and so catches a descendant that
// keeps forking and exiting.
func (f *family) killOrphans() {
	for _, orphan := range f.table.orphans() {
		if pid, ok := f.table.localPID(orphan); ok && !f.spares(process{pid: orphan}) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (f *family) empty() bool {
	hasChildren := reapExited()
	if f.adopts && f.spared == nil {
		return !hasChildren
	}
	for _, p := range f.members() {
		if !p.zombie {
			return false
		}
	}
	return true
}

// watch reaps children. It tells how the command exited, and then when all are gone.
func (f *family) watch(command int) (exited <-chan syscall.WaitStatus, gone <-chan struct{}) {
	status, childless := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go func() {
		defer close(childless)
		f.reap(command, status)
	}()
	if f.adopts {
		return status, childless
	}
	orphansGone := make(chan struct{})
	go func() {
		defer close(orphansGone)
		f.followOrphans(childless)
	}()
	return status, orphansGone
}

// reap returns when there are no children left.
func (f *family) reap(command int, exited chan<- syscall.WaitStatus) {
	for {
		var status syscall.WaitStatus
		child, err := syscall.Wait4(-1, &status, 0, nil)
		if err == syscall.ECHILD {
			return
		}
		if child == command {
			command = 0 // the pid may be used again
			f.setCommand(0)
			exited <- status
		}
		select {
		case f.reaped <- struct{}{}:
		default:
		}
	}
}

// followOrphans returns when all members are gone, where they cannot be adopted.
func (f *family) followOrphans(childless <-chan struct{}) {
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
}

// describe names the first few members.
func (f *family) describe() string {
	const shown = 3
	members := f.members()
	var names []string
	for _, p := range members[:min(len(members), shown)] {
		names = append(names, fmt.Sprintf("%s (pid %d)", ipc.ProgramName(cmp.Or(p.name, "a hidden process")), p.pid))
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
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if pid == 0 || err == syscall.ECHILD {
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
