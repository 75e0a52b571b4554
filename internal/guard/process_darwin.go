package guard

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS lets a process neither rename itself nor adopt orphans.
func nameProcess(string) {}
func adoptOrphans() bool { return false }

// table is the process table, which on macOS hides nothing and has no namespaces.
type table struct{ self int }

func openTable(bool) (*table, error)        { return &table{self: os.Getpid()}, nil }
func (*table) foreign() bool                { return false }
func (*table) localPID(pid int) (int, bool) { return pid, true }
func (*table) orphans() []int               { return nil }
func (*table) hiddenChildren(int) []int     { return nil }

// dieOf ends this process by sig. Go's own handler would ignore some signals,
// and without cgo only exec removes it.
func dieOf(sig syscall.Signal) {
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$", sig)}, nil)
}

func commandAttr(group int) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pgid: group}
}

func allProcesses() (all []process) {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range table {
		all = append(all, fromKinfo(&table[i]))
	}
	return all
}

func findProcess(pid int) (process, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, false
	}
	return fromKinfo(info), true
}

func fromKinfo(info *unix.KinfoProc) process {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB in sys/proc.h
	return process{
		pid:     int(info.Proc.P_pid),
		parent:  int(info.Eproc.Ppid),
		born:    info.Proc.P_starttime.Nano(),
		name:    unix.ByteSliceToString(info.Proc.P_comm[:]),
		stopped: info.Proc.P_stat == stopped,
		zombie:  info.Proc.P_stat == zombie,

		interruptible: info.Proc.P_sigignore&interruptBit == 0,
	}
}
