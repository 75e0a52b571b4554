package netio

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func peerGroups(fd int) []uint32 {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return nil
	}
	const gidSize = 4
	for size := uint32(64 * gidSize); ; {
		groups := make([]uint32, size/gidSize)
		// Package unix has no call for an option that is a list.
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		switch errno {
		case 0:
			return append(groups[:size/gidSize], cred.Gid)
		case unix.ERANGE: // size now says how much is needed
		default:
			return []uint32{cred.Gid}
		}
	}
}
