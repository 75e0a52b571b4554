//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const runtimeName = "/proc/self/exe"

// process is what a container runtime needs to know.
type process struct {
	Args, Env     []string
	UID, GID      int
	Groups        []int
	Hostname      string
	Network, Root string
	ReadOnly      bool
	Mounts        []mount
	Inside        int // if not 0, the pid of a container to join
}

type mount struct {
	From, To string
	ReadOnly bool
}

func (p process) command(ctx context.Context) *exec.Cmd {
	text, _ := json.Marshal(p) // it has only plain fields
	command := exec.CommandContext(ctx, runtimeName, string(text))
	if p.Inside == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWUTS, Unshareflags: unix.CLONE_NEWNS}
	}
	return command
}

// becomeProcess returns only if it fails.
func becomeProcess(text string) error {
	var p process
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return err
	}
	runtime.LockOSThread() // namespaces and capabilities belong to a thread
	enter := p.create
	if p.Inside != 0 {
		enter = p.join
	}
	if err := errors.Join(setNamespace(p.Network), enter(), os.Chdir("/")); err != nil {
		return err
	}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && err != unix.EINVAL {
			return err
		}
	}
	err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), syscall.Setgroups(p.Groups), syscall.Setgid(p.GID), syscall.Setuid(p.UID))
	if err != nil {
		return err
	}
	for _, variable := range p.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			os.Setenv("PATH", path)
		}
	}
	path, err := exec.LookPath(p.Args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, p.Args, p.Env)
}

func setNamespace(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Setns(int(file.Fd()), 0)
}

func (p process) create() error {
	err := bind(p.Root, p.Root)
	for _, m := range p.Mounts {
		to := filepath.Join(p.Root, m.To)
		err = errors.Join(err, makeLike(m.From, to), bind(m.From, to))
		if m.ReadOnly {
			err = errors.Join(err, makeReadOnly(to))
		}
	}
	proc := filepath.Join(p.Root, "proc")
	err = errors.Join(err, os.MkdirAll(proc, 0o755), unix.Mount("proc", proc, "proc", 0, ""))
	if p.ReadOnly {
		err = errors.Join(err, makeReadOnly(p.Root))
	}
	return errors.Join(err, unix.Sethostname([]byte(p.Hostname)), unix.Chroot(p.Root))
}

// join takes a container's files, though not its pids.
func (p process) join() error {
	dir := "/proc/" + strconv.Itoa(p.Inside)
	return errors.Join(setNamespace(dir+"/ns/uts"), unix.Chroot(dir+"/root"))
}

func bind(from, to string) error { return unix.Mount(from, to, "", unix.MS_BIND, "") }

func makeReadOnly(path string) error {
	return unix.Mount("", path, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

// makeLike makes a mount point for a file or a directory.
func makeLike(from, to string) error {
	if info, err := os.Stat(from); err == nil && info.IsDir() {
		return os.MkdirAll(to, 0o755)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, nil, 0o644))
}
