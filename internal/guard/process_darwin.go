package guard

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS lets a process neither rename itself, adopt orphans, nor see the newest pid.
func nameProcess(string) {}
func adoptOrphans() bool { return false }
func newestPID() int     { return 0 }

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
	}
}
