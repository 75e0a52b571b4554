package netio

import "syscall"

// macOS has no stable raw system calls to make these cheaper with.

func receive(fd int, p []byte) (int, error) { return syscall.Read(fd, p) }
func send(fd int, p []byte) (int, error)    { return syscall.Write(fd, p) }
