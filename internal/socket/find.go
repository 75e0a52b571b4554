// Package socket finds and opens the Unix socket between an agent and its clients.
package socket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// System returns where the system's agent listens.
func System() string {
	if runtime.GOOS == "darwin" {
		return "/var/run/ralock/ralock.sock"
	}
	return "/run/ralock/ralock.sock"
}

// Default returns where an agent of this user listens unless told
// otherwise. Root's agent is the system's.
func Default() string { return userSockets()[0] }

// userSockets returns the places of this user's agent, best first. Cron sets no
// XDG_RUNTIME_DIR, so a client cannot count on the agent's environment.
func userSockets() []string {
	if os.Geteuid() == 0 {
		return []string{System()}
	}
	uid := strconv.Itoa(os.Geteuid())
	session := filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+uid), "ralock", "ralock.sock")
	temporary := "/tmp/ralock-" + uid + "/ralock.sock"
	if os.Getenv("XDG_RUNTIME_DIR") == "" {
		return []string{temporary, session}
	}
	return []string{session, temporary}
}

// Find returns the socket that a client should dial: the given one, or
// $RALOCK_SOCKET, or that of the only agent in the usual places. It refuses to
// guess between two agents, which may belong to different clusters.
func Find(given string) (string, error) {
	if socket := cmp.Or(given, os.Getenv("RALOCK_SOCKET")); socket != "" {
		return socket, nil
	}
	var found []string
	for _, socket := range userSockets() {
		// Anyone can make a folder in /tmp, and pose as an agent there.
		if socket != System() && OwnsDir(filepath.Dir(socket)) && listening(socket) {
			found = append(found, socket)
		}
	}
	if len(found) == 0 || listening(System()) {
		found = append(found, System())
	}
	if len(found) > 1 {
		return "", fmt.Errorf("there are agents at both %s and %s; choose one with --socket or RALOCK_SOCKET", found[0], found[1])
	}
	return found[0], nil
}

// OwnsDir reports whether dir belongs to this user.
func OwnsDir(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// listening tells a live agent, even one that is closed to this user, from a
// socket file that was left behind.
func listening(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err == nil {
		conn.Close()
	}
	return err == nil || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EAGAIN)
}

// CheckPath returns an error if the system cannot hold the path.
func CheckPath(socket string) error {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(socket) > limit {
		return fmt.Errorf("the socket path %s has %d bytes, and the system allows %d; choose a shorter --socket", socket, len(socket), limit)
	}
	return nil
}

// ExplainDial turns a failure to reach socket into its cause and the next step.
func ExplainDial(socket string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no agent is listening at %s; start one with `ralock agent`, or name its socket with --socket or RALOCK_SOCKET", socket)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("permission denied on %s; %s", socket, whoMayConnect(socket))
	}
	return cmp.Or(CheckPath(socket), err)
}
