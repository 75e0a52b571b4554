package netio

import "golang.org/x/sys/unix"

func peerGroups(fd int) []uint32 {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return nil
	}
	return cred.Groups[:cred.Ngroups]
}
