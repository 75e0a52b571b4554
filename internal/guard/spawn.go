package guard

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// GuardianArg is the first argument of a guardian. The descriptor of its link
// to run follows, and then the words that were given to [Run].
const GuardianArg = "--guardian"

// startGuardian starts this program again, as the guardian.
func startGuardian(words []string) (pid int, _ link, err error) {
	self := "/proc/self/exe" // works even after an upgrade has replaced the file
	if runtime.GOOS != "linux" {
		self, err = os.Executable()
		if err != nil {
			return 0, link{}, err
		}
	}
	near, far, err := socketPair()
	if err != nil {
		return 0, link{}, err
	}
	defer syscall.Close(far)

	// The far end keeps its number, since 3 may be the caller's, for the command.
	args := append([]string{os.Args[0], GuardianArg, strconv.Itoa(far)}, words...)
	pid, err = syscall.ForkExec(self, args, &syscall.ProcAttr{
		Env:   guardianEnvironment(),
		Files: []uintptr{0, 1, 2},
		// Outside the job's group, the guardian is not stopped along with it.
		Sys: &syscall.SysProcAttr{Setpgid: syscall.Getpgrp() != unnamedGroup},
	})
	if err != nil {
		return 0, link{}, &os.PathError{Op: "exec", Path: self, Err: err}
	}
	l, err := openLink(near)
	return pid, l, err
}

// unnamedGroup is the id of a process group whose leader is outside this pid
// namespace. Nobody can join such a group, so the guardian stays in it until
// the command has inherited it.
const unnamedGroup = 0

// socketPair returns one end for this process, and one for its next child to inherit.
func socketPair() (near, far int, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, 0, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	return fds[0], fds[1], nil
}
