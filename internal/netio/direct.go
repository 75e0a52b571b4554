package netio

import (
	"net"
	"os"
	"syscall"
)

// The end of a Unix connection proves that its client is gone only if there is no
// tunnel in between. A client shows that by sending the connection's own descriptor
// with its first bytes: ssh and socat cannot carry one.

// WriteDirect writes a client's first bytes, with that proof.
func WriteDirect(conn *net.UnixConn, p []byte) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var rights []byte
	if err := raw.Control(func(fd uintptr) { rights = syscall.UnixRights(int(fd)) }); err != nil {
		return err
	}
	n, _, err := conn.WriteMsgUnix(p, rights, nil)
	if err != nil { // a sandbox may forbid descriptors
		n = 0
	}
	if n < len(p) {
		_, err = conn.Write(p[n:])
	}
	return err
}

// PeekDirect waits for a client's first bytes, and leaves them to be read. It
// reports whether they came with a socket that is connected to this process.
func (s *Socket) PeekDirect() (direct bool, err error) {
	first, control := make([]byte, 512), make([]byte, syscall.CmsgSpace(4))
	n, controlSize, _, _, err := s.Conn.(*net.UnixConn).ReadMsgUnix(first, control)
	if err != nil {
		return false, err
	}
	s.peeked = first[:n]
	messages, _ := syscall.ParseSocketControlMessage(control[:controlSize])
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			pid, _ := peerCredentials(fd)
			direct = pid == os.Getpid()
			syscall.Close(fd) // or the connection would never end
		}
	}
	return direct, nil
}

// PeerCredentials asks the kernel who is at the other end of a Unix connection.
// The pid is 0 if this process cannot see it, and the uid -1 if it is unknown.
func (s *Socket) PeerCredentials() (pid, uid int) {
	uid = -1
	_ = s.raw.Control(func(fd uintptr) { pid, uid = peerCredentials(int(fd)) })
	return pid, uid
}
