package socket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const listenQueue = 10_000

// Listener accepts clients at a path.
type Listener struct{ net.Listener }

// Err returns why clients cannot reach the listener now, if they cannot.
func (l *Listener) Err() error { return nil }

// Listen opens the socket for its owner and, if one is named, a group.
func Listen(path, group string) (*Listener, error) {
	gid, mode := -1, fs.FileMode(0o600)
	if group != "" {
		found, err := user.LookupGroup(group)
		if err == nil {
			group = found.Gid
		}
		if gid, err = strconv.Atoi(group); err != nil {
			return nil, fmt.Errorf("--socket-group: there is no group %q", group)
		}
		mode = 0o660
	}
	if err := cmp.Or(CheckPath(path), os.MkdirAll(filepath.Dir(path), 0o755), removeStale(path)); err != nil {
		return nil, err
	}
	if path == Default() && os.Geteuid() != 0 && !OwnsDir(filepath.Dir(path)) {
		return nil, fmt.Errorf("%s belongs to another user; choose another --socket", filepath.Dir(path))
	}
	// The socket gets its permissions between bind and listen, when nobody can connect.
	fd, err := socketAt(path, func() error { return errors.Join(os.Chown(path, -1, gid), os.Chmod(path, mode)) })
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %s: %w; choose another --socket", path, err)
	}
	defer fd.Close()
	listener, err := net.FileListener(fd)
	if err != nil {
		return nil, err
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(true)
	return &Listener{listener}, nil
}

func socketAt(path string, bound func() error) (*os.File, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	if err = syscall.Bind(fd, &syscall.SockaddrUnix{Name: path}); err == nil {
		err = bound()
	}
	if err == nil {
		err = syscall.Listen(fd, listenQueue)
	}
	if err != nil {
		syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// removeStale deletes a socket that a killed agent left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // binding will tell
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; choose another --socket", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err == nil {
		conn.Close()
	}
	return fmt.Errorf("the socket %s is in use by another agent; stop that one, or choose another --socket", path)
}
