package socket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/ralock/ralock/internal/hint"
)

// The failures to connect that may pass by themselves.
var (
	ErrNoAgent  = errors.New("no agent is listening")
	ErrNoMember = errors.New("the client agent cannot reach the cluster")
)

// CheckPath returns an error if the system cannot hold the path.
func CheckPath(socket string) error {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(socket) > limit {
		err := fmt.Errorf("the socket path %s has %d bytes, and the system allows %d", socket, len(socket), limit)
		return hint.Add(err, "choose a shorter --socket")
	}
	return nil
}

// ExplainDial turns a failure to reach socket into its cause and the next step.
func ExplainDial(socket string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return hint.Add(fmt.Errorf("%w at %s", ErrNoAgent, socket),
			"start one with `ralock agent`, or name its socket with --socket or RALOCK_SOCKET")
	case errors.Is(err, fs.ErrPermission):
		return explainDenial(socket)
	}
	return cmp.Or(CheckPath(socket), err)
}

// explainDenial says who may use a socket.
func explainDenial(socket string) error {
	info, err := os.Stat(socket)
	if err != nil {
		return fmt.Errorf("permission denied on %s: this user may not enter its directory", socket)
	}
	if info.Mode()&0o060 == 0 {
		return hint.Add(fmt.Errorf("permission denied on %s: only the agent's own user may use it", socket),
			"start the agent with --socket-group to let others in")
	}
	name := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))
	if group, err := user.LookupGroupId(name); err == nil {
		name = group.Name
	}
	return hint.Add(fmt.Errorf("permission denied on %s: it is open to the group %s", socket, name),
		"join it (sudo usermod -aG %s $USER) and log in again", name)
}
