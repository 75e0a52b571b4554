package socket

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// whoMayConnect says how to get access to a socket.
func whoMayConnect(socket string) string {
	info, err := os.Stat(socket)
	if err != nil || info.Mode()&0o060 == 0 {
		return "only the agent's own user may use it, unless the agent is started with --socket-group"
	}
	name := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))
	if group, err := user.LookupGroupId(name); err == nil {
		name = group.Name
	}
	return fmt.Sprintf("it is open to the group %s, so join it (sudo usermod -aG %s $USER) and log in again", name, name)
}
