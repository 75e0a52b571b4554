package guard

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// nameProcess sets the name that ps and killall go by.
func nameProcess(name string) {
	if fd, err := syscall.Open("/proc/self/comm", syscall.O_WRONLY|syscall.O_CLOEXEC, 0); err == nil {
		_, _ = syscall.Write(fd, []byte(name))
		_ = syscall.Close(fd)
	}
}

func adoptOrphans() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// commandAttr has the kernel kill the command if the guardian dies. That goes
// by the thread, but Go ends only threads that a goroutine locked.
func commandAttr(group int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: group != unnamedGroup, Pgid: group, Pdeathsig: syscall.SIGKILL}
}

func allProcesses() (all []process) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := findProcess(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

func findProcess(pid int) (process, bool) {
	return parseStat(pid, readProc(strconv.Itoa(pid)+"/stat"))
}

// parseStat reads "pid (name) state parent ...". The name can hold any byte.
func parseStat(pid int, stat string) (process, bool) {
	const state, parent, startTime, ignoredSignals = 0, 1, 19, 30
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	if open < 0 || end < open || len(fields) <= ignoredSignals {
		return process{}, false
	}
	p := process{pid: pid, name: stat[open+1 : end], stopped: fields[state] == "T", zombie: fields[state] == "Z"}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.born, _ = strconv.ParseInt(fields[startTime], 10, 64)
	ignored, _ := strconv.ParseUint(fields[ignoredSignals], 10, 64)
	p.interruptible = ignored&interruptBit == 0
	return p, true
}

// dieOf ends this process by sig, unless it is the init of a pid namespace. Go's
// own handler would ignore some signals, and print a trace for SIGQUIT.
func dieOf(sig syscall.Signal) {
	const signalSetSize = 8
	var defaultAction [4]uint64 // a struct sigaction of zeros
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, signalSetSize, 0, 0)
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // a core would replace the command's
	runtime.LockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
}

// readProc takes three system calls where os.ReadFile takes ten, which counts
// when the whole table is read against a deadline.
func readProc(name string) string {
	fd, err := syscall.Open("/proc/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer syscall.Close(fd)
	var buf [1024]byte
	n, _ := syscall.Read(fd, buf[:])
	return string(buf[:max(n, 0)])
}
