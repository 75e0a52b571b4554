package socket

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/ralock/ralock/internal/hint"
)

const listenQueue = 10_000

// spec describes a socket to make.
type spec struct {
	path   string
	group  string // who may connect besides the owner, if anyone
	gid    int
	ownDir bool // the path is a default one, where another user could have made the directory
}

// bound is a listening socket and the file that it was bound to.
type bound struct {
	net.Listener
	path string
	file fs.FileInfo
}

// inPlace reports whether the path still leads to this socket.
func (b *bound) inPlace() bool {
	file, err := os.Lstat(b.path)
	return err == nil && os.SameFile(file, b.file)
}

// Close removes the file too, unless it is another agent's by now.
func (b *bound) Close() error {
	if b.inPlace() {
		_ = os.Remove(b.path) // the next agent removes what is left
	}
	return b.Listener.Close()
}

// lookupGroup takes a group's name or number.
func lookupGroup(group string) (gid int, err error) {
	number := group
	if found, err := user.LookupGroup(group); err == nil {
		number = found.Gid
	}
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return 0, hint.Add(fmt.Errorf("there is no group %q to open the socket to", group), "create it, or choose another --socket-group")
	}
	return int(id), nil
}

func (s spec) listen() (*bound, error) {
	if err := s.prepare(); err != nil {
		return nil, err
	}
	unbound, err := newSocket()
	if err != nil {
		return nil, s.cannotListen(err)
	}
	defer unbound.Close()
	fd := int(unbound.Fd())
	if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: s.path}); err != nil {
		return nil, s.cannotListen(err)
	}
	// The file gets its permissions between bind and listen, when nobody can connect.
	if err := s.setPermissions(); err != nil {
		_ = os.Remove(s.path)
		return nil, err
	}
	file, err := os.Lstat(s.path)
	if err != nil {
		return nil, s.cannotListen(err)
	}
	if err := syscall.Listen(fd, listenQueue); err != nil {
		return nil, s.cannotListen(err)
	}
	listener, err := net.FileListener(unbound)
	if err != nil {
		return nil, s.cannotListen(err)
	}
	return &bound{listener, s.path, file}, nil
}

// prepare makes the socket's directory, and clears its path.
func (s spec) prepare() error {
	if err := CheckPath(s.path); err != nil {
		return err
	}
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return s.cannotListen(err)
	}
	if s.ownDir && !ownsDir(dir) {
		return s.cannotListen(fmt.Errorf("%s belongs to another user", dir))
	}
	return s.removeStale()
}

// removeStale deletes a socket that a killed agent left, and nothing else.
func (s spec) removeStale() error {
	info, err := os.Lstat(s.path)
	if err != nil {
		return nil // binding will tell
	}
	if info.Mode().Type() != fs.ModeSocket {
		return hint.Add(fmt.Errorf("%s exists and is not a socket", s.path), "choose another --socket")
	}
	conn, err := net.Dial("unix", s.path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(s.path)
	}
	if err == nil {
		conn.Close()
	}
	return hint.Add(fmt.Errorf("the socket %s is in use by another agent", s.path), "stop that one, or choose another --socket")
}

func (s spec) setPermissions() error {
	if s.group == "" {
		return os.Chmod(s.path, 0o600)
	}
	err := os.Chown(s.path, -1, s.gid)
	if errors.Is(err, syscall.EPERM) {
		return hint.Add(fmt.Errorf("cannot open the socket to the group %q, since the agent's user is not in it", s.group),
			"add the user to that group, or choose another --socket-group")
	}
	if err != nil {
		return hint.Add(fmt.Errorf("cannot open the socket to the group %q: %w", s.group, err), "choose another --socket-group")
	}
	return os.Chmod(s.path, 0o660)
}

func (s spec) cannotListen(cause error) error {
	return hint.Add(fmt.Errorf("cannot listen at %s: %w", s.path, cause), "choose another --socket")
}

// newSocket returns a socket that no child process inherits.
func newSocket() (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "socket"), nil
}
