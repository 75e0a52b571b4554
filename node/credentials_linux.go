package node

import (
	"net"

	"golang.org/x/sys/unix"
)

// peerCredentials asks the kernel who is at the other end. They are only shown.
func peerCredentials(conn *net.UnixConn) (pid, uid int) {
	uid = -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid, uid = int(cred.Pid), int(cred.Uid)
			}
		})
	}
	return pid, uid
}
