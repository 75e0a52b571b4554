package frame

import "net"

// Direct returns conn. macOS has no stable raw system calls to make it cheaper with.
func Direct(conn net.Conn) net.Conn { return conn }
