package guard

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// startCommand starts args in a process group, as execvp would. The command
// inherits every descriptor that is not closed on exec.
func startCommand(args, env []string, group int) (pid int, err error) {
	path := args[0]
	if !strings.Contains(path, "/") {
		if _, set := os.LookupEnv("PATH"); !set {
			_ = os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
		}
		path, err = exec.LookPath(path)
		if err != nil && !errors.Is(err, exec.ErrDot) {
			return 0, whyNotFound(args[0])
		}
	}
	attr := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: commandAttr(group)}
	pid, err = syscall.ForkExec(path, args, attr)
	if err == syscall.ENOEXEC { // a script without a #! line
		return syscall.ForkExec("/bin/sh", append([]string{"sh", path}, args[1:]...), attr)
	}
	return pid, err
}

// whyNotFound tells a file that may not be run from one that is missing, as shells do.
func whyNotFound(name string) error {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			return syscall.EACCES
		}
	}
	return exec.ErrNotFound
}

// explainStart returns the exit status and the reason for a failed start.
func explainStart(err error) (status int, reason string) {
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return statusNotFound, "not found in $PATH; a line for the shell goes after -c"
	case errors.Is(err, fs.ErrNotExist):
		return statusNotFound, "no such file, or no such interpreter as its #! line names"
	case errors.Is(err, syscall.EAGAIN):
		return statusOSError, "the limit on processes has been reached"
	}
	return statusCannotRun, err.Error()
}

// firstInherited is the lowest descriptor that the command is given. Scripts
// redirect 3 to 9 as they please.
const firstInherited = 10

// reserveInherited keeps the guardian's own files off that descriptor, until free is called.
func reserveInherited() (free func()) {
	fd, err := unix.FcntlInt(uintptr(syscall.Stdin), unix.F_DUPFD_CLOEXEC, firstInherited)
	if err != nil {
		return func() {}
	}
	return func() { _ = syscall.Close(fd) }
}

// inheritable duplicates file to a descriptor that survives exec.
func inheritable(file *os.File) (fd int, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD, firstInherited) })
	return fd, cmp.Or(closed, err)
}
