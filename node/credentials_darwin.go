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
			pid, _ = unix.GetsockoptInt(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERPID)
			if cred, err := unix.GetsockoptXucred(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERCRED); err == nil {
				uid = int(cred.Uid)
			}
		})
	}
	return pid, uid
}
