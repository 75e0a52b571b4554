package guard

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// table is the process table in /proc. It may hide processes (hidepid), and it
// may be an outer pid namespace's, whose ids are not those of system calls.
type table struct {
	self  int // this process's id in the table
	depth int // how many pid namespaces this process is below the table's
	// orphanList lists the children of the main thread, which is the one that
	// adopts. It shows hidden processes too. Some kernels are built without it.
	orphanList *os.File
}

// openTable fails if some descendant might never be found.
func openTable(adopts bool) (*table, error) {
	t := &table{}
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return nil, fmt.Errorf("/proc does not show this process; mount it: %w", err)
	}
	t.self, _ = strconv.Atoi(self)
	t.depth = max(len(namespacePIDs(t.self))-1, 0)
	t.orphanList, _ = os.Open("/proc/self/task/" + self + "/children")

	local, _ := t.localPID(t.self)
	switch {
	case local != os.Getpid(), t.foreign() && (!adopts || hidesProcesses()):
		return nil, errors.New("/proc belongs to another pid namespace; mount this one's, as `unshare --mount-proc` does")
	case (t.orphanList == nil || !adopts) && hidesProcesses():
		return nil, errors.New("/proc hides processes, and this kernel has no other way to find them; mount it without hidepid")
	}
	return t, nil
}

func (t *table) foreign() bool { return t.depth > 0 }

// localPID turns the table's id of a descendant into the one that system calls take.
func (t *table) localPID(pid int) (int, bool) {
	if !t.foreign() {
		return pid, true
	}
	pids := namespacePIDs(pid)
	if len(pids) <= t.depth {
		return 0, false
	}
	return pids[t.depth], true
}

// orphans returns the processes that this one has adopted, and perhaps other descendants.
func (t *table) orphans() []int {
	if t.orphanList != nil {
		list, _ := io.ReadAll(io.NewSectionReader(t.orphanList, 0, math.MaxInt64))
		return parsePIDs(string(list))
	}
	// The one that a search is most likely to miss is the newest.
	load := strings.TrimSpace(readProc("loadavg"))
	newest, _ := strconv.Atoi(load[strings.LastIndexByte(load, ' ')+1:])
	if !t.foreign() && descends(newest, t.self) {
		return []int{newest}
	}
	return nil
}

// hiddenChildren returns the children of a visible process, if the table may lack some.
func (t *table) hiddenChildren(pid int) (children []int) {
	if !hidesProcesses() {
		return nil
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, name := range lists {
		list, _ := os.ReadFile(name)
		children = append(children, parsePIDs(string(list))...)
	}
	return children
}

// hidesProcesses reports whether /proc is mounted with hidepid. That hides even
// the user's own processes if they have gained a privilege, or are not dumpable.
var hidesProcesses = sync.OnceValue(func() (hides bool) {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, " /proc proc ") { // the last one covers the others
			hides = strings.Contains(line, "hidepid=")
		}
	}
	return hides
})

// namespacePIDs returns a process's id in each pid namespace, from the table's down to its own.
func namespacePIDs(pid int) []int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return parsePIDs(line)
}

func parsePIDs(text string) (pids []int) {
	for word := range strings.FieldsSeq(text) {
		if pid, err := strconv.Atoi(word); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}
